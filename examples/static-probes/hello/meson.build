project('hello', 'c')

probes = custom_target('probes', input: 'probes.d', output: 'probes.h',
  command: [find_program('dowse', 'dtrace'), '-h', '-s', '@INPUT@', '-o', '@OUTPUT@'])

executable('hello', 'hello.c', probes)
