.PHONY: test-ship test-installed

test-ship: all deb ## test h2ws-cat, the installed library, the packages and the docs' examples
	BUILD=$(BUILD) $(PYTEST) -n 4 --dist=loadscope tests/ship

test-installed: deb ## install the packages in a fresh Debian root and use them (needs root)
	tests/ship/installed/run $(BUILD)
