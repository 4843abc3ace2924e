# Builds one self-contained library per instruction set; inbook.backend picks one at load.
#
#   make                        the libraries, into the Python package
#   make SANITIZE=1 OUT=dir     the same under AddressSanitizer and UBSan
#   make WERROR=1               warnings are errors, and so are registers that a CUDA kernel spills
#   make cuda                   the CUDA library alone. `make` builds it too, where there is nvcc
#   make CUDA_ARCHS=89          for one kind of GPU, which is quicker; with none, no CUDA library

OUT ?= ../inbook/backend/lib
PYTHON_WITH_CFFI ?= $(firstword $(wildcard ../.venv/bin/python) python3)
BUILD ?= build/$(TARGET)$(if $(SANITIZE),-sanitized)
TARGET := $(shell $(CC) -dumpmachine)

ifneq (,$(findstring x86_64,$(TARGET)))
ISAS ?= baseline avx2 avx512
else ifneq (,$(findstring aarch64,$(TARGET))$(findstring arm64,$(TARGET)))
ISAS ?= baseline neon
else
ISAS ?= baseline
endif

FLAGS_baseline = -DVECTOR_BYTES=16 -DVECTOR_REGISTERS=16
FLAGS_neon     = -DVECTOR_BYTES=16 -DVECTOR_REGISTERS=32
FLAGS_avx2     = -DVECTOR_BYTES=32 -DVECTOR_REGISTERS=16 -mavx2 -mfma
FLAGS_avx512   = -DVECTOR_BYTES=64 -DVECTOR_REGISTERS=32 -mavx2 -mfma \
                 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512
# For tests: AVX-512's vector width and tile shapes in AVX2 instructions (make ISAS=wide).
FLAGS_wide     = -DVECTOR_BYTES=64 -DVECTOR_REGISTERS=32 -mavx2 -mfma -Wno-psabi

# No -ffast-math: NaN, infinity and the order of sums all matter. Giving up errno and traps changes
# no value, and lets loops with a square root or a comparison vectorise. -fopenmp-simd reads
# "omp simd" pragmas and links no OpenMP. -fwrapv gives integers PyTorch's wrap-around.
OPTIMISE = $(if $(SANITIZE),-O1 -g -fsanitize=address$(comma)undefined -fno-sanitize-recover=all -DEXACT_BLOCKS,-O3)
comma = ,
WARNINGS = -Wall -Wextra -Wshadow $(if $(WERROR),-Werror) \
           $(if $(findstring clang,$(shell $(CC) --version)),-Wno-pass-failed)
COMPILE := $(CC) -std=c11 $(OPTIMISE) $(WARNINGS) -I. -fPIC -pthread -fvisibility=hidden -fwrapv \
           -ffp-contract=fast -fno-math-errno -fno-trapping-math -fopenmp-simd -MMD $(CFLAGS)
# Unloading a library whose threads are alive would crash.
LINK := $(CC) -shared -pthread $(OPTIMISE) $(if $(findstring linux,$(TARGET)),-Wl$(comma)-z$(comma)nodelete) $(LDFLAGS)

# Files in cpu/typed are written for a type `real`, and compiled once for each type that they serve.
TYPED = $(basename $(wildcard cpu/typed/*.c))
INTEGER_TOO = cpu/typed/product cpu/typed/matmul cpu/typed/pooling
OBJECTS = $(patsubst %.c,%.o,guards.c replay.c $(wildcard cpu/*.c cpu/runtime/*.c)) \
          $(TYPED:=.f32.o) $(TYPED:=.f64.o) $(INTEGER_TOO:=.i64.o)

# A GPU runs the code for any earlier one of its family, and a later family compiles the PTX when it loads.
NVCC ?= nvcc
KNOWN_ARCHS := $(patsubst compute_%,%,$(shell $(NVCC) --list-gpu-arch 2>/dev/null))
# An nvcc that is older than sm_90 lacks calls that the kernels use.
CUDA_ARCHS ?= $(if $(filter 90,$(KNOWN_ARCHS)),$(filter $(KNOWN_ARCHS),75 80 90 100 110 120))
CUDA_BUILD = $(BUILD)/cuda$(subst $() ,-,$(strip $(CUDA_ARCHS)))
CUDA_OBJECTS = $(patsubst cuda/%.cu,$(CUDA_BUILD)/%.o,$(wildcard cuda/*.cu))
CUDA_COMPILE = $(NVCC) -std=c++17 -O2 -I. -MMD -Xcompiler -fPIC,-fvisibility=hidden,-Wall,-Wextra \
               $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
               -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
               $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror -Xptxas -warn-spills$(comma)-Werror)
WANTS_CUDA := $(and $(CUDA_ARCHS),$(if $(SANITIZE),,yes),$(KNOWN_ARCHS))

all: $(ISAS:%=$(OUT)/libinbook_%.so) $(OUT)/declarations.py $(if $(WANTS_CUDA),cuda)

cuda: $(if $(and $(CUDA_ARCHS),$(KNOWN_ARCHS)),$(OUT)/libinbook_cuda.so,no-nvcc)

no-nvcc:
	$(error The CUDA kernels need nvcc 11.8 or later on the PATH, and some CUDA_ARCHS)

$(OUT)/libinbook_cuda.so: $(CUDA_OBJECTS)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(NVCC) -shared -Wno-deprecated-gpu-targets $^ -o $@.new -ldl && mv $@.new $@

$(CUDA_BUILD)/%.o: cuda/%.cu Makefile
	@mkdir -p $(@D)
	@echo "nvcc $*"
	@$(CUDA_COMPILE) -c $< -o $@

# See cuda/formulas.cuh.
$(CUDA_BUILD)/elementwise.o $(CUDA_BUILD)/chain.o: CUDA_COMPILE += -fmad=false

-include $(CUDA_OBJECTS:.o=.d)

$(OUT)/declarations.py: inbook.h declare.py
	@mkdir -p $(@D)
	"$(PYTHON_WITH_CFFI)" declare.py $< $@ && touch $@

define object_rule
$(BUILD)/$(1)/%$(2).o: %.c Makefile
	@mkdir -p $$(@D)
	@echo "cc $(1) $$*$(2)"
	@$(COMPILE) $(FLAGS_$(1)) $(3) -c $$< -o $$@
endef

define library_rules
$(OUT)/libinbook_$(1).so: $(OBJECTS:%=$(BUILD)/$(1)/%)
	@mkdir -p $$(@D)
	@echo "link $$@"
	@$(LINK) $$^ -o $$@.new -lm && mv $$@.new $$@
$(call object_rule,$(1),,)
$(call object_rule,$(1),.f32,-DREAL_F32)
$(call object_rule,$(1),.f64,-DREAL_F64)
$(call object_rule,$(1),.i64,-DREAL_I64)
-include $(OBJECTS:%.o=$(BUILD)/$(1)/%.d)
endef

$(foreach isa,$(ISAS),$(eval $(call library_rules,$(isa))))

clean:
	rm -rf build $(OUT)

.PHONY: all clean cuda no-nvcc
