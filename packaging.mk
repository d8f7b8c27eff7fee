# Installing, and what is shipped. The Makefile includes this.

.PHONY: install uninstall

install: all
	install -D -m 755 build/ckptd '$(DESTDIR)$(PREFIX)/sbin/ckptd'
	install -D -m 755 build/ckptctl '$(DESTDIR)$(PREFIX)/bin/ckptctl'
	install -D -m 755 $(MODULE) "$(DESTDIR)$$($(PG_CONFIG) --pkglibdir)/ckptd.so"
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)' README.md
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)/docs' docs/*
	install -D -m 644 systemd/ckptd.sysusers '$(DESTDIR)$(PREFIX)/lib/sysusers.d/ckptd.conf'
	install -D -m 644 systemd/ckptd.service '$(DESTDIR)$(UNITDIR)/ckptd.service'
	sed -i 's|/usr/local|$(PREFIX)|' '$(DESTDIR)$(UNITDIR)/ckptd.service'
	test -e '$(DESTDIR)$(CONFIG_FILE)' || install -D -m 644 conf/ckptd.ini '$(DESTDIR)$(CONFIG_FILE)'
ifeq ($(DESTDIR),)
	! test -d /run/systemd/system || \
		{ systemd-sysusers '$(PREFIX)/lib/sysusers.d/ckptd.conf' && systemctl daemon-reload; }
endif

# A configuration that was edited stays, and so do the user and the state directory.
uninstall:
	@echo 'A cluster that still has ckptd in shared_preload_libraries will not start again.'
	rm -f '$(DESTDIR)$(PREFIX)/sbin/ckptd' '$(DESTDIR)$(PREFIX)/bin/ckptctl' \
		"$(DESTDIR)$$($(PG_CONFIG) --pkglibdir)/ckptd.so" '$(DESTDIR)$(UNITDIR)/ckptd.service' \
		'$(DESTDIR)$(PREFIX)/lib/sysusers.d/ckptd.conf'
	rm -rf '$(DESTDIR)$(DOCDIR)'
	! cmp -s conf/ckptd.ini '$(DESTDIR)$(CONFIG_FILE)' || { rm '$(DESTDIR)$(CONFIG_FILE)' && \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(dir $(CONFIG_FILE))'; }
ifeq ($(DESTDIR),)
	! test -d /run/systemd/system || systemctl daemon-reload
endif
