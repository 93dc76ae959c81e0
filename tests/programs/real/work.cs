// For each number on a line: threads that the collector stops, and a fault that becomes an exception.
using System;
using System.Linq;
using System.Threading.Tasks;

class Work {
    static int Churn(int n) => Enumerable.Range(0, 3000 * n).Select(i => (i * n).ToString()).Sum(text => text.Length);

    static int Main() {
        for (string line; (line = Console.ReadLine()) != null;) {
            int n = int.Parse(line), caught = 0;
            var tasks = Enumerable.Range(n, 3).Select(each => Task.Run(() => Churn(each))).ToArray();
            GC.Collect();
            try { caught = (n > 0 ? null : line).Length; } catch (NullReferenceException) { caught = -1; }
            Console.WriteLine($"{tasks.Sum(task => task.Result)} {caught}");
        }
        return 3;
    }
}
