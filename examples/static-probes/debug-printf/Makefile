DTRACE = dowse

primes: primes.o
primes.o: probes.h

probes.h: probes.d
	$(DTRACE) -h -s $< -o $@
