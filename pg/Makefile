MODULE_big = ckptd
OBJS = checkpoint.o connection.o deferral.o hooks.o module.o pacing.o redirect.o
PGFILEDESC = "ckptd - lets the ckptd daemon pace checkpoints"

# Only the entry points are exported, so no name here can collide with another module's.
SHLIB_LINK = -Wl,--version-script=$(srcdir)/exports.map
PG_CFLAGS = -std=gnu11 -Wextra -Wno-unused-parameter -Wshadow $(if $(WERROR),-Werror)

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

override CFLAGS += -Wno-declaration-after-statement
$(OBJS): $(wildcard $(srcdir)/*.h)
