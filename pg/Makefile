PG_CONFIG ?= pg_config

# The module leans on the checkpointer's internals, which any major may change: see server.h.
KNOWN_MAJORS = 14 15 16 17 18 19
MAJOR := $(shell $(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')

MODULE_big = ckptd
COMMON = checkpoint.o connection.o documents.o losses.o module.o pacing.o requests.o sampler.o \
	shared.o start.o summary.o wait_events.o waits.o
ifeq ($(filter $(MAJOR),$(KNOWN_MAJORS)),)
OBJS = module.o passive.o
else ifneq ($(wildcard $(shell $(PG_CONFIG) --includedir-server)/postmaster/checkpointer_hooks.h),)
OBJS = $(COMMON) callbacks.o
else
OBJS = $(COMMON) backends.o bgwriter.o flush.o hooks.o redirect.o request_queue.o shutdown.o \
	temp_files.o wal_segments.o
endif
PGFILEDESC = "ckptd - lets the ckptd daemon pace checkpoints"

# Only the entry points are exported, so no name here can collide with another module's.
SHLIB_LINK = -Wl,--version-script=$(srcdir)/exports.map
PG_CFLAGS = -std=gnu11 -Wextra -Wno-unused-parameter -Wshadow $(if $(WERROR),-Werror)
PG_CPPFLAGS = -iquote $(srcdir)/.. -idirafter $(srcdir)/fallback

# conda-forge's PGXS does not work this out for itself.
VPATH := $(dir $(firstword $(MAKEFILE_LIST)))

override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# PGXS names the compiler that built the server, which need not be installed here.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
endif
# Of the server's warnings, this one takes gcc 14.
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CFLAGS += -Wno-declaration-after-statement
$(OBJS): $(wildcard $(srcdir)/*.h $(srcdir)/../protocol/*.h)
