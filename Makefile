VERSION := 0.1.0

PREFIX     ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/etc,$(PREFIX)/etc)
UNITDIR    ?= $(PREFIX)/lib/systemd/system
# PostgreSQL's own RPMs do not put pg_config on the path.
PG_CONFIG  ?= $(or $(shell command -v pg_config),$(lastword $(sort $(wildcard /usr/pgsql-??/bin/pg_config))),pg_config)
CLANG      ?= clang
# Ubuntu's /usr/sbin/bpftool is a wrapper, which fails without the tools of the running kernel.
BPFTOOL    ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool) $(shell command -v bpftool) /usr/sbin/bpftool)
# Where `make libbpf` puts a static library, which is then used instead of the system's.
LIBBPF     ?= build/libbpf
CFLAGS     ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS    ?= -Wl,-z,relro,-z,now
export PG_CONFIG

CONFIG_FILE := $(SYSCONFDIR)/ckptd/ckptd.ini
DOCDIR      := $(PREFIX)/share/doc/ckptd
PG_MAJOR    := $(shell $(PG_CONFIG) --version 2>/dev/null | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
MODULE      := build/pg$(PG_MAJOR)/ckptd.so

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wno-unused-parameter $(if $(WERROR),-Werror)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DCKPTD_VERSION='"$(VERSION)"' \
	-DCKPTD_CONFIG='"$(CONFIG_FILE)"' -I. -isystem build/bpf -isystem $(LIBBPF)/include -isystem /usr/include/fuse3
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall $(if $(WERROR),-Werror) \
	-fdebug-compilation-dir=. -isystem $(LIBBPF)/include \
	$(addprefix -idirafter /usr/include/,$(shell $(CC) -print-multiarch))
SANITIZE := -O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

libs = $(shell pkg-config --libs $(1))
STATIC_LIBBPF = $(shell ls $(LIBBPF)/libbpf.a 2>/dev/null)
DAEMON_LIBS = $(STATIC_LIBBPF) \
	$(call libs,$(if $(STATIC_LIBBPF),libelf zlib,libbpf) libseccomp libsystemd inih jansson) -lm -pthread

# Each folder uses only those before it. scripts/check-layers has the order.
SHARED   := $(wildcard base/*.c protocol/*.c)
CORE     := $(wildcard core/*/*.c)
DAEMON   := $(SHARED) $(CORE) $(wildcard daemon/*/*.c daemon/*.c)
CLIENT   := $(SHARED) $(wildcard tools/client/*.c tools/metrics/*.c)
CKPTCTL  := $(CLIENT) $(CORE) $(wildcard tools/ckptctl/*.c)
EXPORTER := $(CLIENT) $(wildcard tools/exporter/*.c)
EMUDISK  := $(wildcard lab/emudisk/*.c)
SIM      := $(filter-out core/trace/%,$(CORE)) $(wildcard lab/sim/*.c) lab/emudisk/model.c
UNIT     := $(wildcard tests/unit/test_*.c)
FUZZ     := $(wildcard tests/fuzz/fuzz_*.c)

.PHONY: all daemon module packages libbpf demo bench bench-quick bench-scale test test-quick test-full test-programs fuzzers lint clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: daemon module

# The probes come first, since they check the tools.
daemon: build/bpf/probes.skel.h build/ckptd build/ckptctl build/ckptd-exporter

module: $(MODULE)

# The path of the configuration is compiled in, so another PREFIX must rebuild what holds it.
build/config-path: FORCE
	@mkdir -p $(@D)
	@[ "$$(cat $@ 2>/dev/null)" = '$(CONFIG_FILE)' ] || echo '$(CONFIG_FILE)' >$@
build/obj/daemon/main.o: build/config-path

build/bpf/probes.bpf.o: bpf/probes.bpf.c $(wildcard bpf/*.h) $(STATIC_LIBBPF)
	@test -n '$(STATIC_LIBBPF)' || pkg-config --atleast-version=1.0 libbpf || { \
		echo "ckptd needs libbpf 1.0 or later, and found $$(pkg-config --modversion libbpf 2>/dev/null || echo none)." \
		'Try `sudo make packages`. If the distribution has none so new, run `make libbpf`.' >&2; exit 1; }
	@test "$$($(CLANG) -dumpversion | cut -d . -f 1)" -ge 12 2>/dev/null || { \
		echo 'The probes need clang 12 or later, which $(CLANG) is not.' \
		'Try `sudo make packages`, or name another, as in `make CLANG=clang-13`.' >&2; exit 1; }
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

build/bpf/probes.skel.h: build/bpf/probes.bpf.o
	$(BPFTOOL) gen skeleton $< >$@
$(foreach kind,obj sanitized fuzz,$(addprefix build/$(kind)/daemon/host/,probes.o probes_maps.o probes_timers.o selftest.o)): \
	 build/bpf/probes.skel.h

build/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

build/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(WARNINGS) $(SANITIZE) -MMD -MP -c -o $@ $<

build/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(CLANG) $(BASE_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

build/ckptd: $(DAEMON:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

build/ckptctl: $(CKPTCTL:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(call libs,jansson) -lm

build/sanitized/ckptctl: $(CKPTCTL:%.c=build/sanitized/%.o)
	$(CC) $(SANITIZE) -o $@ $^ $(call libs,jansson) -lm

build/ckptd-exporter: $(EXPORTER:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(call libs,libmicrohttpd jansson) -lm -pthread

build/sanitized/ckptd-exporter: $(EXPORTER:%.c=build/sanitized/%.o)
	$(CC) $(SANITIZE) -o $@ $^ $(call libs,libmicrohttpd jansson) -lm -pthread

build/prometheus/promtool:
	scripts/fetch-prometheus $(@D)

build/emudisk: $(EMUDISK:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(call libs,fuse3)

build/sim: $(SIM:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ -lm

# PGXS has its own flags, which ours from the command line must not replace.
$(MODULE): MAKEOVERRIDES =
$(MODULE): $(wildcard pg/* protocol/*.h)
	@test -n '$(PG_MAJOR)' || { echo '$(PG_CONFIG) does not run; try: sudo make packages'; exit 1; }
	@mkdir -p $(@D)
	$(MAKE) --no-print-directory -C $(@D) -f ../../pg/Makefile WERROR=$(WERROR)
	@touch $@

build/sanitized/ckptd: $(DAEMON:%.c=build/sanitized/%.o)
	$(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS)

build/sanitized/test_%: build/sanitized/tests/unit/test_%.o \
		$(patsubst %.c,build/sanitized/%.o,$(filter-out daemon/main.c,$(DAEMON)))
	$(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS) $(call libs,cmocka)

build/fuzz/fuzz_%: build/fuzz/tests/fuzz/fuzz_%.o build/fuzz/tests/fuzz/fixture.o \
		$(patsubst %.c,build/fuzz/%.o,$(filter-out daemon/main.c,$(DAEMON)))
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(DAEMON_LIBS)

fuzzers: $(FUZZ:tests/fuzz/%.c=build/fuzz/%)

# The hundreds of scenarios need the speed. A few run under the sanitizers, through the program.
build/test_scenarios: build/obj/tests/sim/test_scenarios.o $(filter-out %/main.o,$(SIM:%.c=build/obj/%.o))
	$(CC) $(LDFLAGS) -o $@ $^ $(call libs,cmocka) -lm -pthread

build/sanitized/sim: $(SIM:%.c=build/sanitized/%.o)
	$(CC) $(SANITIZE) -o $@ $^ -lm

test-programs: all build/emudisk build/test_scenarios build/sanitized/ckptd build/sanitized/ckptctl build/sanitized/sim \
	 $(UNIT:tests/unit/%.c=build/sanitized/%)
test-programs: build/sanitized/ckptd-exporter build/prometheus/promtool

# These install what they lack before they build, so the building is left to another make.
BUILD_QUIETLY = echo Building && $(MAKE) --silent --no-print-directory -j$$(nproc)

packages:
	@scripts/need-packages build

libbpf:
	@CC='$(CC)' scripts/build-libbpf '$(LIBBPF)' $(LIBBPF_SOURCE)

demo:
	@scripts/need-packages build demo
	@$(BUILD_QUIETLY) all build/emudisk
	@lab/demo $(CONTENDERS)

CELLS ?= all
bench:
	@scripts/need-packages build demo bench
	@$(BUILD_QUIETLY) all build/emudisk
	@PYTHONPATH=lab/harness python3 -B lab/bench/bench.py $(CELLS)

bench-scale:
	@scripts/need-packages build demo bench
	@$(BUILD_QUIETLY) all build/emudisk
	@lab/bench/scale && lab/bench/idle && lab/bench/connections && lab/bench/probe-cost

bench-quick:
	@$(MAKE) --no-print-directory bench CELLS=quick

test:
	@scripts/need-packages build demo test
	@$(BUILD_QUIETLY) test-programs
	@tests/run

test-quick:
	@scripts/need-packages build demo test
	@$(BUILD_QUIETLY) test-programs
	@TEST_QUICK=1 tests/run unit sim e2e

build/guest/tools:
	@lab/guest/fetch-tools $@

build/guest/runc:
	@scripts/fetch-runc $@

test-full:
	@scripts/need-packages build demo test full deb rpm
	@$(BUILD_QUIETLY) test-programs fuzzers deb rpm build/guest/tools build/guest/runc
	@tests/run unit sim e2e guest full servers full-guest later-kernel far-kernels

lint: build/bpf/probes.skel.h
	@BPF_FLAGS='$(BPF_FLAGS)' scripts/lint $(BASE_FLAGS)

include packaging.mk

clean:
	rm -rf build

-include $(wildcard $(addsuffix .d,$(foreach kind,obj sanitized fuzz,\
	$(addprefix build/$(kind)/,$(basename $(DAEMON) $(CKPTCTL) $(EXPORTER) $(EMUDISK) $(SIM) $(wildcard tests/*/*.c))))))
