-- For each number on a line: compiled traces, coroutines, errors that unwind, and calls to C and back.
local ffi = require("ffi")
ffi.cdef("void qsort(int *, size_t, size_t, int (*)(const int *, const int *));")
local compare = ffi.cast("int (*)(const int *, const int *)", function(a, b) return a[0] - b[0] end)
for line in io.lines() do
    local n, sum, items = tonumber(line), 0, ffi.new("int[500]")
    local next_one = coroutine.wrap(function() for i = 1, 1e9 do coroutine.yield(#tostring(i * n)) end end)
    for i = 1, 20000 * n do sum = sum + (i % 100 == 0 and next_one() or math.floor(math.sin(i) * 9)) end
    for i = 0, 499 do items[i] = i * n % 101 end
    ffi.C.qsort(items, 500, 4, compare)
    print(sum, items[250], pcall(string.rep))
    io.flush()
end
os.exit(3)
