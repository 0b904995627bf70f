.PHONY: test-ship test-installed

test-ship: all deb ## test h2ws-cat, the installed library, the packages and the docs' examples
	BUILD=$(BUILD) $(PYTEST) -n 4 --dist=loadscope tests/ship

# The commit of the last release.
RELEASED = 61b34a0
RELEASED_TREE = $(BUILD)/released-$(RELEASED)

$(RELEASED_TREE)/built:
	mkdir -p $(@D)
	git archive $(RELEASED) | tar -x -C $(@D)
	env -u MAKEFLAGS -u BUILD -u WERROR make -s -C $(@D) deb
	touch $@

test-installed: all deb $(RELEASED_TREE)/built ## install, use and upgrade the packages in a fresh Debian root (needs root)
	BUILD=$(BUILD) H2WS_MANUAL=$(RELEASED_TREE) $(PYTEST) -k loads_the_example tests/ship/test_docs.py
	tests/ship/installed/run $(BUILD) $(RELEASED_TREE)/build
