DTRACE = dowse

hello: hello.o
hello.o: probes.h

probes.h: probes.d
	$(DTRACE) -h -s $< -o $@
