# Compiles the CUDA kernels for the host, with the emulator in this folder.

KERNELS = ../../../kernels
BUILD ?= $(KERNELS)/build/emulated
COMPILE = $(CXX) -std=c++17 -O1 -Wall -Wextra -Werror -Wno-unknown-pragmas -I. -I$(KERNELS) -fPIC \
          -fvisibility=hidden -fwrapv -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error -MMD
OBJECTS = $(patsubst %,$(BUILD)/%.o,$(notdir $(wildcard $(KERNELS)/cuda/*.cu *.cpp)))
vpath %.cu $(KERNELS)/cuda

$(BUILD)/libinbook_cuda.so: $(OBJECTS)
	$(CXX) -shared $^ -o $@.new -ldl && mv $@.new $@

$(BUILD)/%.o: % Makefile
	@mkdir -p $(@D)
	$(COMPILE) -x c++ -c $< -o $@

-include $(OBJECTS:.o=.d)
