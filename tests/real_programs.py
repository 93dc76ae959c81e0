"""Debian's programs that `make test-programs` tries, each with some work that uses its threads, collector or stacks."""

import dataclasses
import json
import os
import random
import signal

import support
from survival import Lines, Server, Stream


@dataclasses.dataclass
class Program:
    packages: str
    subject: Lines


def script(packages, file, *command, prepare=None):
    """One that runs tests/programs/real/FILE."""
    return Program(packages, Lines(*command, files={file: (support.PROGRAMS / "real" / file).read_text()}, prepare=prepare))


def http(run, path, body=""):
    with run.subject.connect(run) as connection:
        head = f"{'POST' if body else 'GET'} {path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        response = connection.makefile("rb").read()
    assert response.split()[1:2] == [b"200"], response
    return response.partition(b"\r\n\r\n")[2]


def get_pages(run, number):
    return [http(run, f"/page?{number}-{each}") for each in range(10)]


def ask_mariadb(run, number):
    queries = f"""create database if not exists d; use d; create table if not exists t (k int primary key, v text) engine=InnoDB;
        insert into t select {number} * 100 + seq, md5(seq * {number}) from seq_0_to_99;
        delete from t where k % 7 = {number % 7}; select count(*), sum(crc32(v)), max(v) from t;"""
    result = support.run(["mariadb", "--no-defaults", f"--socket={run.folder}/socket", "-e", queries])
    assert result.returncode == 0, result.stderr
    return result.stdout


def ask_etcd(run, number):
    http(run, "/v3/kv/put", json.dumps({"key": f"k{number:03}"[:4], "value": "dmFs"}))
    return json.loads(http(run, "/v3/kv/range", json.dumps({"key": "AA==", "range_end": "AA=="})))["kvs"]


def words(number, count=400):
    draw = random.Random(number)
    return " ".join("".join(draw.choices("etaoinsh", k=draw.randint(2, 7))) for _ in range(count))


def c_function(number):
    cases = "".join(f"case {each}: s += a[i] * {each + number} + f{number}(a, n - {each + 1}); break;" for each in range(8))
    return f"int f{number}(int *a, int n) {{ int s = 0; for (int i = 0; i < n; i++) switch (a[i]) {{ {cases} }} return s; }}\n".encode()


def git_commit(number):
    return (f"commit refs/heads/main\nmark :{number + 1}\ncommitter A <a@example.org> {number} +0000\ndata 1\nm\n"
            f"M 644 inline f{number % 5}\ndata <<END\n{words(number)}\nEND\n\nget-mark :{number + 1}\ncheckpoint\n").encode()


class Browser(Lines):
    """Speaks the DevTools protocol over its standard streams."""
    WORK = """document.body.innerHTML = Array.from({length: 200}, (_, i) => `<p>${i * NUMBER}`).join('');
        let sum = 0; for (let i = 0; i < 1e5; i++) sum += Math.hypot(i, NUMBER) | 0;
        [sum, document.body.offsetHeight, document.body.innerText.length].join()"""

    def call(self, run, method, session=None, **parameters):
        run.send(json.dumps({"id": 1, "method": method, "params": parameters, **(session or {})}).encode() + b"\0")
        while "id" not in (message := json.loads(run.receive(b"\0")[:-1])):
            assert "Crashed" not in message["method"], message
        return message["result"]

    def begin(self, run):
        page = self.call(run, "Target.createTarget", url="about:blank")
        run.session = self.call(run, "Target.attachToTarget", flatten=True, **page)

    def work(self, run, number):
        expression = "{" + self.WORK.replace("NUMBER", str(number)) + "}"
        return self.call(run, "Runtime.evaluate", run.session, expression=expression)["result"]["value"]

    def end(self, run):
        self.call(run, "Browser.close")
        run.process.stdout.read()


NGINX = """daemon off; pid FOLDER/pid; error_log stderr; worker_processes 2; USER events {}
http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen unix:FOLDER/socket; location / { proxy_pass http://unix:FOLDER/behind; } }
    server { listen unix:FOLDER/behind; location ~ ^/p(.*) { return 200 "$1 $args"; } } }"""
HAPROXY = """global\n nbthread 3\n maxconn 50
defaults\n mode http\n timeout client 10m\n timeout server 10m\n timeout connect 10m
listen front\n bind unix@FOLDER/socket\n server behind unix@FOLDER/behind
frontend behind\n bind unix@FOLDER/behind\n http-request return status 200 content-type text/plain lf-string %[query,sha2,hex]
"""
CHROMIUM = ("--headless --no-sandbox --no-zygote --single-process --disable-gpu --disable-quic --no-first-run --disable-sync "
            "--disable-background-networking --disable-component-update --disable-crash-reporter --user-data-dir=FOLDER/profile")
IS_ROOT = os.geteuid() == 0

ALL = {
    "nginx": Program("nginx", Server("/usr/sbin/nginx", "-p", "FOLDER", "-e", "stderr", "-c", "conf", ask=get_pages,
                                     files={"conf": NGINX.replace("USER", "user root;" if IS_ROOT else "")})),
    "haproxy": Program("haproxy", Server("/usr/sbin/haproxy", "-f", "conf", ask=get_pages, stop=signal.SIGUSR1,
                                         files={"conf": HAPROXY})),
    "mariadb": Program("mariadb-server-core mariadb-client-core", Server(
        "/usr/sbin/mariadbd", "--no-defaults", "--datadir=FOLDER/data", "--socket=FOLDER/socket", "--skip-networking",
        "--skip-grant-tables", "--innodb-log-file-size=8M", *["--user=root"] * IS_ROOT, ask=ask_mariadb, prepare="mkdir data")),
    "etcd": Program("etcd-server", Server(
        "etcd", "--listen-client-urls=unix://socket:1", "--advertise-client-urls=unix://socket:1",
        "--listen-peer-urls=unix://peer:1", "--enable-grpc-gateway", ask=ask_etcd, socket="socket:1")),
    "erlang": script("erlang-base", "work.erl", "erl", "-noshell", "+S", "2", "-s", "work", prepare="erlc work.erl"),
    "sbcl": script("sbcl", "work.lisp", "sbcl", "--script", "work.lisp"),
    "guile": script("guile-3.0", "work.scm", "guile-3.0", "--no-auto-compile", "work.scm"),
    "chez": script("chezscheme", "work.scm", "chezscheme", "--script", "work.scm"),
    "luajit": script("luajit", "work.lua", "luajit", "work.lua"),
    "php": script("php-cli", "work.php", "php8.2", "-n", "-d", "zend_extension=opcache", "-d", "opcache.enable_cli=1",
                  "-d", "opcache.jit_buffer_size=8M", "work.php"),
    "perl": script("perl", "work.pl", "perl", "work.pl"),
    "mono": script("mono-runtime mono-mcs", "work.cs", "mono", "work.exe", prepare="mcs work.cs"),
    "pypy": script("pypy3", "work.py", "pypy3", "work.py"),
    "prolog": script("swi-prolog-core", "work.prolog", "/usr/lib/swi-prolog/bin/x86_64-linux/swipl", "-q", "work.prolog"),
    "gforth": script("gforth", "work.fs", "gforth-fast", "work.fs"),
    "emacs": script("emacs-nox", "work.el", "emacs-nox", "-Q", "--script", "work.el"),
    "qemu": script("qemu-user perl", "work.pl", "qemu-x86_64", "/usr/bin/perl", "work.pl"),
    "pandoc": Program("pandoc", Stream("pandoc", "-f", "markdown", "-t", "latex",
                                       piece=lambda number: f"# Part {number}\n\n*{words(number, 40)}*\n\n".encode())),
    "ripgrep": Program("ripgrep", Stream("rg", "--line-buffered", "-o", r"\b(\w)+sh\b", piece=lambda number: f"{words(number)}\n".encode())),
    "cc1": Program("cpp-12", Stream("/usr/lib/gcc/x86_64-linux-gnu/12/cc1", "-quiet", "-O2", "-nostdinc", "-o", "-", piece=c_function)),
    "git": Program("git", Stream("git", "fast-import", "--quiet", piece=git_commit, prepare="git init -q")),
    "ffmpeg": Program("ffmpeg", Stream(
        "ffmpeg", "-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x64", "-i", "-", "-vf", "scale=128:96",
        "-c:v", "libx264", "-threads", "2", "-f", "framemd5", "-", piece=lambda number: random.Random(number).randbytes(8 * 3 * 64 * 64))),
    "chromium": Program("chromium", Browser(
        "sh", "-c", f"exec /usr/lib/chromium/chromium {CHROMIUM} --remote-debugging-pipe 3<&0 4>&1 >&2")),
}
