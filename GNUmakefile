# The whole build. `make help` lists the targets. Everything that it makes goes under $(BUILD).

BUILD ?= build
VERSION := $(shell sed -n 's/^.define PIXRING_VERSION "\(.*\)"/\1/p' producers/lib/pixring.h)
SONAME := libpixring.so.0

# With no nvcc of CUDA 12.8 or newer, or with CUDA=no, only the cpu engine is built.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
ifndef CUDA
CUDA := $(if $(NVCC),$(shell $(NVCC) --version | \
	awk -F'release |[.,]' '/release/ { print ($$3 * 100 + $$4 >= 1208 ? "yes" : "no") }'),no)
endif
CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
# Machine code for each of these, and PTX of the last for later GPUs.
CUDA_ARCHS ?= 75 80 90

OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g
NVCCFLAGS ?= -O3 -lineinfo
comma := ,
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' $(1) $(2))

includes := -I. -Ishm -Iproducers/lib
sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-omit-frame-pointer)
# GCC defines these by itself, and Clang does not.
sanitize += $(if $(findstring thread,$(SANITIZE)),-D__SANITIZE_THREAD__) \
	$(if $(findstring address,$(SANITIZE)),-D__SANITIZE_ADDRESS__)
# Results are defined without fused multiply-add, on both processors.
c_flags = -std=c11 -D_GNU_SOURCE $(includes) -pthread -fPIC -fno-semantic-interposition \
	-Wall -Wextra -Wshadow \
	$(if $(WERROR),-Werror) $(sanitize) $(CPPFLAGS) $(CFLAGS) -ffp-contract=off
nvcc_flags = -std=c++20 $(includes) -Igpu $(NVCCFLAGS) --fmad=false \
	-Xcompiler -fPIC,-Wall,-fno-exceptions,-fno-threadsafe-statics,-ffp-contract=off \
	$(if $(WERROR),-Werror all-warnings) \
	$(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch)$(comma)code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))

define link
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -pthread $(sanitize) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1) $(LDLIBS)
endef

shm_sources := $(wildcard shm/*.c)
lib_sources := $(wildcard producers/lib/*.c) $(shm_sources)
engine_sources := $(wildcard reference/*.c) $(shm_sources) server/engines.c server/cpu_engine.c \
	server/reference_job.c gpu/complain.c gpu/dispatch.c
server_sources := $(filter-out $(engine_sources),$(wildcard server/*.c))

ifeq ($(CUDA),yes)
engine_sources := $(sort $(engine_sources) $(filter-out gpu/absent.c,$(wildcard gpu/*.c gpu/ops/*.c)))
device_sources := $(wildcard gpu/*.cu gpu/ops/*.cu)
includes += -isystem $(CUDA_HOME)/include -DHAVE_CUDA
engine_libs := -L$(CUDA_HOME)/lib64 -lcudart_static -lstdc++ -ldl -lrt -lm
else
engine_sources += gpu/absent.c
engine_libs := -lm
endif

lib := $(BUILD)/libpixring.a
engines := $(BUILD)/obj/engines.a
examples := $(patsubst producers/examples/%.c,$(BUILD)/examples/%,$(wildcard producers/examples/*.c))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help FORCE

all: $(BUILD)/pixringd $(lib) $(BUILD)/libpixring.so $(examples) ## the programs and libraries

# Objects depend on this file, which changes whenever the flags do.
$(BUILD)/obj/flags: FORCE
	@mkdir -p $(@D)
	@flags='$(CC) $(c_flags) $(nvcc_flags)'; echo "$$flags" | cmp -s - $@ || echo "$$flags" >$@

$(BUILD)/obj/%.c.o: %.c $(BUILD)/obj/flags
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(c_flags) $(extra_flags) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/obj/flags
	$(call say,NVCC,$<)
	@mkdir -p $(@D)
	$(Q)$(NVCC) $(nvcc_flags) -MMD -MP -c -o $@ $<

# To load operations, the server carries the headers that they include and the kernels, unlinked.
operation_headers := $(wildcard shm/pixring_*.h) gpu/pixring_operation.cuh
unlinked := $(BUILD)/obj/gpu/resident.fatbin
loading_flags = -DCARRIED='"$(subst $() ,$(comma),$(operation_headers))"' -DUNLINKED='"$(unlinked)"' \
	-DCUDA_HOME='"$(CUDA_HOME)"' -DOLDEST_ARCHITECTURE=$(firstword $(CUDA_ARCHS))
$(call objects,gpu/compile.c gpu/linker.c gpu/module.c gpu/toolkit.c): extra_flags = $(loading_flags)
$(call objects,gpu/compile.c): $(operation_headers)
$(call objects,gpu/linker.c): $(unlinked)

$(unlinked): gpu/resident.cu $(BUILD)/obj/flags
	$(call say,NVCC,$@)
	@mkdir -p $(@D)
	$(Q)$(NVCC) $(nvcc_flags) -DWITH_LOADED -rdc=true -MMD -MP -fatbin -o $@ $<

$(BUILD)/%.a:
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(engines): $(call objects,$(engine_sources) $(device_sources))
$(lib): $(BUILD)/obj/libpixring.o

# One object whose only global symbols are public, so that none can clash with a user's.
$(BUILD)/obj/libpixring.o: $(call objects,$(lib_sources))
	$(call say,LD,$@)
	$(Q)$(LD) -r -o $@ $^ && $(OBJCOPY) --wildcard --keep-global-symbol='pixring_*' $@

$(BUILD)/libpixring.so: $(call objects,$(lib_sources)) producers/lib/libpixring.map
	$(call link,-shared -Wl$(comma)-soname=$(SONAME)$(comma)--version-script=$(lastword $^))
	$(Q)ln -sf libpixring.so $(BUILD)/$(SONAME)

$(BUILD)/pixringd: $(call objects,$(server_sources)) $(engines)
	$(call link,-luring $(engine_libs))

$(BUILD)/examples/%: $(BUILD)/obj/producers/examples/%.c.o $(lib)
	$(call link)

# --- The tool

tool_objects := $(call objects,$(wildcard producers/tool/*.c))

all: $(BUILD)/pixring
test-programs: $(BUILD)/pixring

tool_flags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags lept))
$(tool_objects): extra_flags = $(tool_flags)
$(BUILD)/pixring: $(tool_objects) $(call objects,producers/common/private_server.c) $(lib)
	$(call link,$(shell pkg-config --libs lept))

# --- The benchmark and the report

bench_sources := $(wildcard producers/bench/*.c) producers/common/private_server.c

all: $(BUILD)/pixring-bench
$(BUILD)/pixring-bench: $(call objects,$(bench_sources)) $(lib) $(engines)
	$(call link,$(engine_libs))

.PHONY: demo report report-programs

demo: all ## start a server, quantize a picture, and time 1 and 4 producers
	$(Q)producers/examples/demo.sh $(BUILD)

report: all python report-programs ## measure everything into build/report; REPORT=--help says more
	$(Q)PYTHONPATH=test $(PYTHON) -m report --build $(BUILD) --out $(BUILD)/report $(REPORT)

peer_objects := $(call objects,test/peers/peer.c producers/bench/latencies.c producers/bench/scene.c)
gpu_peers := $(addprefix $(BUILD)/test/,ceilings contexts neighbour)

report-programs: $(BUILD)/test/cpu-peer $(if $(filter yes,$(CUDA)),$(gpu_peers))

$(BUILD)/test/cpu-peer: $(call objects,test/peers/cpu.c) $(peer_objects) $(engines)
	$(call link,-lm)

$(gpu_peers): $(BUILD)/test/%: $(call objects,test/peers/%.cu) $(peer_objects) $(engines)
	$(call link,$(engine_libs))

python-test-programs: $(BUILD)/test/cpu-peer $(BUILD)/test/faulty-pixringd
$(BUILD)/test/suite: $(call objects,producers/bench/latencies.c)

$(BUILD)/test/faulty-pixringd: $(call objects,$(server_sources) test/faulty/reference.c) $(engines)
	$(call link,-Wl$(comma)--wrap=reference_run_job -luring $(engine_libs))

# --- Kernels beside their peers

ifeq ($(CUDA),yes)
report-programs: $(addprefix $(BUILD)/test/,kernel-peers search-peers stages quantize-only-pixringd)
endif

# These two bring a resident kernel of their own, so the linker leaves the archive's.
$(BUILD)/test/stages: $(call objects,test/peers/stages.c test/peers/stages_kernel.cu) \
		$(peer_objects) $(engines)
	$(call link,$(engine_libs))

$(BUILD)/test/quantize-only-pixringd: $(call objects,$(server_sources) test/peers/quantize_only.cu) \
		$(engines)
	$(call link,-luring $(engine_libs))

$(BUILD)/test/kernel-peers: $(call objects,test/peers/kernels.cu) $(engines)
	$(call link,$(engine_libs))

$(BUILD)/test/search-peers: $(call objects,test/peers/search.cu) $(engines)
	$(call link,$(engine_libs) -lcufft -Wl$(comma)-rpath=$(CUDA_HOME)/lib64)

# --- Python

PYTHON ?= $(firstword $(wildcard $(BUILD)/venv/bin/python) python3)
python_package := $(patsubst producers/%,$(BUILD)/%,\
	$(wildcard producers/python/pixring/*.py* producers/python/pixring/py.typed))
python_objects := $(call objects,$(wildcard producers/python/extension/*.c))
typed_python := producers/python/pixring \
	$(wildcard producers/examples/*.py test/peers/*.py test/report/*.py docs/images/*.py)
python_is_new = $(shell $(PYTHON) -c 'import sys; print("yes" * (sys.version_info >= (3, 11)))')
python_is_old = the Python package needs Python 3.11 or newer, and $(PYTHON) is not

.PHONY: python new-python wheel python-test-programs test-python

new-python:
	$(if $(python_is_new),,$(error $(python_is_old)))

python: $(python_package) $(BUILD)/python/pixring/_core.abi3.so ## the package, in build/python

$(python_package): $(BUILD)/%: producers/%
	$(Q)install -D -m 644 $< $@

python_flags = -isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(python_objects): extra_flags = $(python_flags)
$(python_objects): | new-python

$(BUILD)/python/pixring/_core.abi3.so: $(python_objects) $(call objects,$(lib_sources))
	$(call link,-shared -Wl$(comma)-Bsymbolic)

wheel: new-python ## the package as a wheel, in build/dist
	$(Q)rm -rf $(BUILD)/wheel && mkdir -p $(BUILD)/wheel/producers
	$(Q)cp -r shm $(BUILD)/wheel && cp -r producers/lib producers/python $(BUILD)/wheel/producers
	$(Q)$(PYTHON) -m build --wheel --no-isolation --outdir $(BUILD)/dist \
		$(BUILD)/wheel/producers/python

python-test-programs: all python

test-python: python-test-programs ## pytest, ruff and mypy
	$(Q)PIXRING_BUILD=$(BUILD) $(PYTHON) -m pytest -q
	$(Q)$(PYTHON) -m ruff check
	$(Q)$(PYTHON) -m ruff format --check
	$(Q)$(PYTHON) -m mypy --strict $(typed_python)

# --- Tests

$(BUILD)/test/suite: $(call objects,$(wildcard test/*.c)) $(lib) $(engines)
	$(call link,-lcriterion -luring $(engine_libs))

.PHONY: test test-programs test-suite test-gpu test-asan test-operations

gpu_configurations := queue queue:gpu streams auto auto:gpu
run_suite = PIXRING_BUILD=$(BUILD) test/run

test-programs: all $(BUILD)/test/suite

test: test-suite test-operations ## the tests; those that need a GPU skip if there is none
	$(Q)$(if $(python_is_new),$(MAKE) --no-print-directory test-python,\
		echo "SKIPPED test-python: $(python_is_old)")

test-suite: test-programs
	$(Q)$(run_suite) cpu $(gpu_configurations)

test-operations: $(BUILD)/pixringd
ifeq ($(CUDA),yes)
	$(Q)$< $(addprefix --check ,$(wildcard producers/examples/operations/*.cu))
else
	@echo "SKIPPED compiling the example operations: this build has no CUDA"
endif

test-gpu: test-programs python-test-programs ## the tests on every GPU engine; fails with no GPU
	$(Q)PIXRING_TEST_NEED_GPU=1 $(run_suite) $(gpu_configurations)
	$(Q)PIXRING_TEST_ENGINE=auto PIXRING_BUILD=$(BUILD) $(PYTHON) -m pytest -q

test-asan: ## the Criterion suite under AddressSanitizer and UBSan
	$(Q)$(MAKE) --no-print-directory test-suite BUILD=$(BUILD)/asan CUDA=no \
		SANITIZE=address,undefined gpu_configurations=

# --- Stress programs, fuzzers and models

stress_support := $(call objects,test/process.c test/traffic.c test/stress/probe.c \
	producers/bench/latencies.c producers/common/private_server.c) $(lib) $(engines)

# test/queue_test.c counts allocations.
$(BUILD)/test/suite: override LDLIBS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray

test-programs python-test-programs: $(BUILD)/test/soak $(BUILD)/test/fault-timings

$(BUILD)/test/soak: $(call objects,test/stress/soak.c) $(stress_support)
	$(call link,-lm)

$(BUILD)/test/fault-timings: $(call objects,test/stress/fault_timings.c) $(stress_support)
	$(call link,-lm)

.PHONY: test-tsan test-fuzz test-model

embedded_server := $(call objects,test/stress/embedded.c test/process.c \
	$(filter-out server/main.c,$(server_sources)) $(lib_sources)) $(engines)

$(BUILD)/test/relay-stress: $(call objects,test/stress/relay_stress.c test/traffic.c) $(embedded_server)
	$(call link,-Wl$(comma)--wrap=mmap$(comma)--wrap=munmap -luring -lm)

$(BUILD)/test/fuzz-%: $(call objects,test/fuzz/%.c test/wire.c) $(embedded_server)
	$(call link,-fsanitize=fuzzer -luring -lm)

# ThreadSanitizer does not follow fences: test/model/ checks those.
test-tsan: ## the library and the server in one process, under ThreadSanitizer
	$(Q)$(MAKE) --no-print-directory $(BUILD)/tsan/test/relay-stress BUILD=$(BUILD)/tsan CUDA=no \
		CC=clang SANITIZE=thread
	$(Q)TSAN_OPTIONS=halt_on_error=1 $(BUILD)/tsan/test/relay-stress

fuzz = cd $(BUILD)/fuzz && if UBSAN_OPTIONS=halt_on_error=1 test/fuzz-$(1) -max_len=400 2>$(1).log \
	$(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=$(2)); \
	then sed -n 's/^Done/$(1):/p' $(1).log; else tail -n 80 $(1).log; exit 1; fi

test-fuzz: ## libFuzzer on requests and the handshake: seeded and quick, or for FUZZ_SECONDS each
	$(Q)$(MAKE) --no-print-directory $(addprefix $(BUILD)/fuzz/test/fuzz-,request handshake) \
		BUILD=$(BUILD)/fuzz CUDA=no CC=clang SANITIZE=fuzzer-no-link,address,undefined
	$(Q)$(call fuzz,request,60000)
	$(Q)$(call fuzz,handshake,3000)

test-model: ## the Spin models of the rings and wake-ups, and that they fail when weakened
	$(Q)test/model/run

# --- Dependencies

.PHONY: deps
deps: ## install what the other targets on the command line need; alone, what any target needs
	@:

# Make brings an included file up to date before any target, and then reads everything again. So
# the targets after `deps` see what it has installed, even under -j. It would do so under -n too.
ifeq ($(filter deps,$(MAKECMDGOALS))$(MAKE_RESTARTS)$(findstring n,$(firstword -$(MAKEFLAGS))),deps)
include $(BUILD)/deps.mk
$(BUILD)/deps.mk: FORCE
	$(Q)BUILD=$(BUILD) CUDA=$(CUDA) .packaging/deps $(filter-out deps,$(MAKECMDGOALS))
	@mkdir -p $(@D) && touch $@
endif

# --- Installing

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

public_headers := producers/lib/pixring.h $(operation_headers)
library_functions = $(shell sed '/^.SH SYNOPSIS/q' docs/man/pixring.3 | grep -o 'pixring_[a-z_]*')
pc_file = $(LIBDIR)/pkgconfig/pixring.pc
unit_file = $(PREFIX)/lib/systemd/system/pixring.service

# Each takes a source and a destination, and ends in a newline so that it can be repeated.
define newline


endef
install_program = $(Q)install -D -m 755 $(1) '$(DESTDIR)$(2)'$(newline)
install_data = $(Q)install -D -m 644 $(1) '$(DESTDIR)$(2)'$(newline)
install_link = $(Q)ln -sf $(1) '$(DESTDIR)$(2)'$(newline)
install_template = $(install_data)$(Q)sed -i $(foreach name,PREFIX BINDIR LIBDIR INCLUDEDIR VERSION,\
	-e 's|@$(name)@|$($(name))|') '$(DESTDIR)$(2)'
place = $(if $(filter install,$@),$(call install_$(3),$(1),$(2)),$(Q)rm -f '$(DESTDIR)$(2)'$(newline))

.PHONY: install uninstall deb test-abi test-install

install: all ## install under PREFIX (/usr/local), staged in DESTDIR if that is set
uninstall: ## remove what install installed
install uninstall:
	$(foreach name,pixringd pixring pixring-bench,\
		$(call place,$(BUILD)/$(name),$(BINDIR)/$(name),program))
	$(call place,$(lib),$(LIBDIR)/libpixring.a,data)
	$(call place,$(BUILD)/libpixring.so,$(LIBDIR)/libpixring.so.$(VERSION),data)
	$(call place,libpixring.so.$(VERSION),$(LIBDIR)/$(SONAME),link)
	$(call place,$(SONAME),$(LIBDIR)/libpixring.so,link)
	$(call place,producers/lib/pixring.pc.in,$(pc_file),template)
	$(foreach file,$(public_headers),$(call place,$(file),$(INCLUDEDIR)/$(notdir $(file)),data))
	$(foreach file,$(wildcard docs/man/*),\
		$(call place,$(file),$(MANDIR)/man$(subst .,,$(suffix $(file)))/$(notdir $(file)),data))
	$(foreach name,$(library_functions),$(call place,pixring.3,$(MANDIR)/man3/$(name).3,link))
	$(call place,server/pixring.service.in,$(unit_file),template)
	$(call place,server/pixring.sysusers,$(PREFIX)/lib/sysusers.d/pixring.conf,data)
	$(Q)if [ -z '$(DESTDIR)' ] && [ -w /etc/ld.so.cache ]; then /sbin/ldconfig; fi

deb: all ## a Debian package, in build/
	$(Q)rm -rf $(BUILD)/deb $(BUILD)/pixring_*.deb
	$(Q)$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/debian/pixring PREFIX=/usr \
		LIBDIR=/usr/lib/$$($(CC) -print-multiarch)
	$(Q).packaging/deb/build $(BUILD)/deb $(VERSION) $(BUILD)

test: test-abi
test-abi: $(lib) $(BUILD)/libpixring.so
	$(Q)$(PYTHON) test/abi/describe.py $(BUILD) | diff -u test/abi/abi.txt -

test-install: deb new-python ## install from a clone and from the package, use it, and remove it
	$(Q)test/install/run $(BUILD)/pixring_*.deb $(PYTHON)

# --- Lint

.PHONY: lint

c_sources = $(shell find shm reference gpu server producers test -name '*.c' ! -path '*/build/*')
formatted = $(shell find shm reference gpu server producers test -regex '.*\.\(c\|h\|cu\|cuh\)')
need_cuda = $(filter-out $(engine_sources),$(wildcard gpu/*.c gpu/ops/*.c))
scripts = test/run test/model/run test/install/run producers/examples/demo.sh .ci/run .packaging/deps \
	$(addprefix .packaging/deb/,build postinst prerm)

lint: ## clang-format, clang-tidy, ShellCheck and mandoc; ruff and mypy run with the tests
	$(Q)clang-format --dry-run --Werror $(formatted)
	$(Q)shellcheck $(scripts)
	$(Q)mandoc -T lint -W warning docs/man/*
	$(Q)printf '%s\n' $(filter-out $(need_cuda),$(c_sources)) | xargs -P $$(nproc) -I {} \
		clang-tidy --quiet {} -- $(c_flags) $(tool_flags) $(python_flags) $(loading_flags) \
		-fno-caret-diagnostics -Wno-unused-command-line-argument

# --- Housekeeping

clean: ## remove everything built
	rm -rf $(BUILD)

help: ## this list; add V=1 to any target to see its commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' GNUmakefile | expand -t 16

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
