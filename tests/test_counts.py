"""With every function of a real program armed, entry counts equal those of an independent tool."""

import collections
import random
import re

import support
import variants

QUERIES = """
create table t(id integer primary key, name text, size real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 300)
    insert into t select i, printf('name%d', i * 7 % 50), i / 3.0 from n;
create index by_name on t(name);
create trigger grow after update on t begin select upper(new.name); end;
update t set size = size * 2 where name like '%1%';
select name, count(*), sum(size), rank() over (order by sum(size)) from t group by name having count(*) > 2;
select json_group_array(a.id) from t a join t b on a.name = b.name where b.id in (select max(id) from t);
delete from t where id % 3 = 0;
alter table t add column note text default 'none';
"""


class Counts(variants.VariantCase):
    def executions(self, command, library):
        """How often callgrind saw each instruction of the library run, by its address in the file, `self.library`."""
        self.tool("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no",
                  "--compress-strings=no", "--callgrind-out-file=costs", *command)
        counts, is_inside, is_inclusive = collections.Counter(), False, False
        for line in (self.folder / "costs").read_text().splitlines():
            if line.startswith("ob="):
                is_inside = library in line
                if is_inside:
                    self.library = line[3:]
            elif line.startswith("0x") and is_inside and not is_inclusive:
                counts[int(line.split()[0], 16)] += int(line.split()[1])
            is_inclusive = line.startswith("calls=")
        return counts

    def test_200_random_functions_of_sqlite_against_callgrind(self):
        support.need("sqlite3", "objdump")
        command = ["sqlite3", ":memory:", QUERIES]
        executions = self.executions(command, "libsqlite3")
        script = 'pid$target:::entry { @[probemod, probefunc] = count(); } pid$target:::return {self->returns++;} END { printa("%s %s %@d\\n", @); }'
        self.assertEqual(self.output(script, "-o", self.folder / "counts", "--", *command), self.tool(*command))
        entries = dict(re.findall(r"^libsqlite3\S* (\S+) (\d+)$", (self.folder / "counts").read_text(), re.MULTILINE))
        addresses = {name: int(address, 16) for address, name in re.findall(r"(\w+) T (\w+)", self.tool("nm", "-D", self.library))}
        addresses |= {name: int(name[4:], 16) for name in entries if name.startswith("sub_")}
        # A loop back to the first instruction runs it again, and is no call.
        jumps = re.findall(r"^ +(\w+):\s+j\w+ +(\w+) ", self.tool("objdump", "-d", "--no-show-raw-insn", self.library), re.MULTILINE)
        starts = sorted(addresses.values())
        ends = dict(zip(starts, starts[1:]))
        loops = {int(to, 16) for at, to in jumps if int(to, 16) <= int(at, 16) < ends.get(int(to, 16), 0)}
        ran = sorted(name for name, address in addresses.items() if executions[address] and address not in loops)
        drawn = random.Random(3).sample(ran, 200)
        self.assertEqual({name: int(entries.get(name, 0)) for name in drawn}, {name: executions[addresses[name]] for name in drawn})
