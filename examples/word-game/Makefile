# Needs Debian's gobjc, libgnustep-base-dev and systemtap-sdt-dev. OUT is where the two programs go.
OUT = .
FLAGS = -std=gnu11 -O2 -g -Wall -fobjc-exceptions -fconstant-string-class=NSConstantString -I/usr/include/GNUstep
LIBRARIES = -lgnustep-base -lobjc

all: $(OUT)/game-buggy $(OUT)/game-fixed

$(OUT)/game-buggy: game.m
	gcc $(FLAGS) $< -o $@ $(LIBRARIES)

$(OUT)/game-fixed: game.m
	gcc $(FLAGS) -DFIXED $< -o $@ $(LIBRARIES)
