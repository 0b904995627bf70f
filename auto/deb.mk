# Debian packages, built from a copy of the sources so that nothing is written outside BUILD.
DEB_TREE = $(BUILD)/deb/h2ws
DEB_SOURCES = Makefile README.md CHANGELOG.md config auto client docs monitoring engine ngx_module apache_module
DEBFULLNAME ?= The h2ws authors
DEBEMAIL ?= packages@h2ws.invalid

.PHONY: deb
deb: ## build the Debian packages in build/
	rm -rf $(BUILD)/deb $(BUILD)/*h2ws*.deb
	mkdir -p $(DEB_TREE)
	cp -R $(DEB_SOURCES) auto/debian $(DEB_TREE)
	sed -i 's/@MAINTAINER@/$(DEBFULLNAME) <$(DEBEMAIL)>/; s/@VERSION@/$(VERSION)/' \
	    $(DEB_TREE)/debian/control $(DEB_TREE)/debian/changelog
	sed -i "s/@DATE@/$$(date -R -d @$${SOURCE_DATE_EPOCH:-$$(date +%s)})/" $(DEB_TREE)/debian/changelog
	sed '1,4d; s/^$$/./; s/^/ /' LICENSE >>$(DEB_TREE)/debian/copyright
	cd $(DEB_TREE) && env -u MAKEFLAGS -u BUILD -u SANITIZE dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	mv $(BUILD)/deb/*.deb $(BUILD)
