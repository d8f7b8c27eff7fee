VERSION := 0.1.0

PREFIX     ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/etc,$(PREFIX)/etc)
UNITDIR    ?= $(PREFIX)/lib/systemd/system
PG_CONFIG  ?= pg_config
CLANG      ?= clang
BPFTOOL    ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
CFLAGS     ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS    ?= -Wl,-z,relro,-z,now
export PG_CONFIG

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wno-unused-parameter $(if $(WERROR),-Werror)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DCKPTD_VERSION='"$(VERSION)"' -I. -isystem build/bpf \
	-isystem /usr/include/fuse3
SANITIZE := -O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

libs = $(shell pkg-config --libs $(1))

EMUDISK := $(wildcard tools/emudisk/*.c)

build/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

build/emudisk: $(EMUDISK:%.c=build/obj/%.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(call libs,fuse3)
