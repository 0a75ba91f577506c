"""Each form of a user's code, in each real engine. One launch of an engine serves all forms."""

import functools
import http.server
import os
import re
import sys
import threading
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from helpers.trials import WORK, launched, tried, write
from jitcost import workloads
from jitcost.arms import verify
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Settings
from jitcost.workloads import trial
from specctl import host, procs
from specctl.tree import Tree

#: (func (export "spin") (param i32) (result i32)): adds up the numbers below its argument.
WASM = bytes.fromhex(
    "0061736d01000000 01060160017f017f 03020100 070801047370696e0000"
    "0a1b011901017f 0340 200120006a2101 200041016b22000d00 0b 20010b"
)
LIBRARY = {
    "node_modules/sums/package.json": (
        '{"exports": {"import": "./esm/index.js", "require": "./no.cjs"}}'
    ),
    "node_modules/sums/esm/index.js": 'export { size } from "./size";',
    "node_modules/sums/esm/size.js": f"export const size = () => {WORK};",
}
WORKER = """const worker = new Worker("w.js");
    const run = () => new Promise((go) => { worker.onmessage = go; worker.postMessage(0); });"""
#: Each line loads wasm in the way of a generated loader.
LOADERS = """import { spin as ofBundler } from "./m.wasm"; // wasm-bindgen --target bundler
    import ofEmscripten from "./emscripten.mjs";
    const address = new URL("m.wasm", import.meta.url);
    const compiled = await WebAssembly.compileStreaming(fetch(address));
    const ofAssemblyScript = new WebAssembly.Instance(compiled).exports.spin;
    const got = await fetch("m.wasm"); // wasm-bindgen --target web
    const bytes = got instanceof Response ? await got.arrayBuffer() : got;
    const ofBindgen = (await WebAssembly.instantiate(bytes)).instance.exports.spin;
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });
    const text = decoder.decode(new TextEncoder().encode("形"));
    const spins = [ofBundler, ofAssemblyScript, ofBindgen, ofEmscripten.spin];
    export const run = () => spins.reduce((sum, spin) => sum + spin(100), 0);
    export const check = (sum) => sum === 4 * 5050 && text === "形" && atob("YQ==") === "a";
"""
#: Like Emscripten's default output, it knows of no shell, and reads files by XMLHttpRequest.
EMSCRIPTEN = """const ENVIRONMENT_IS_WORKER = typeof WorkerGlobalScope != "undefined";
    const address = new URL("m.wasm", import.meta.url);
    async function bytes() {
        if (typeof process == "object") return (await import("fs")).readFileSync(address);
        if (typeof window != "object" && !ENVIRONMENT_IS_WORKER) throw new Error("shell detected");
        const request = Object.assign(new XMLHttpRequest(), { responseType: "arraybuffer" });
        request.open("GET", address.href, true);
        await new Promise((done) => { request.onload = done; request.send(null); });
        return request.response;
    }
    export default (await WebAssembly.instantiate(await bytes())).instance.exports;
"""
#: The workload, and its files: the fingerprint has to cover each but a package.json.
ANYWHERE = {
    "main.js": {
        "main.js": """import { size } from "sums";
            export { size as run };
            export const check = (n) => n === 999;""",
        **LIBRARY,
    },
    "loads.js": {
        "loads.js": """load("lib/size.js"); let spin;
            async function setup() {
                const { instance } = await WebAssembly.instantiateStreaming(fetch("m.wasm"));
                spin = instance.exports.spin;
            }
            const run = () => size() + spin(JSON.parse(count));
            const count = read("count.json");
            const check = (sum) => sum === 999 + 55 && read("m.wasm", "binary")[1] === 97;
        """,
        "lib/size.js": f"const size = () => {WORK};",
        "count.json": "10",
        "m.wasm": WASM,
    },
    "loaders.mjs": {"loaders.mjs": LOADERS, "emscripten.mjs": EMSCRIPTEN, "m.wasm": WASM},
    "m.wasm:spin:9000": {"m.wasm": WASM},
    "this.mjs": {
        "this.mjs": f"""export default {{
            setup() {{ this.n = 1; }},
            run() {{ return this.n + {WORK}; }},
        }};"""
    },
    "exports.cjs": {"exports.cjs": f"exports.run = () => {WORK};"},
    "umd.js": {
        "umd.js": f"""{{
            const run = () => {WORK};
            if (globalThis.module) module.exports = {{ run }};
        }}"""
    },
    "loader.js": {
        "loader.js": f"const complain = console.error.bind(console), run = () => {WORK};"
    },
    "top.js": {"top.js": "let cells = []; for (let i = 0; i < 50000; i++) cells.push(i % 97);"},
}
IN_BROWSERS = {
    "site": {
        "site/index.html": """<!doctype html><body><ul></ul>
            <script type="module" src="/assets/app.js"></script>""",
        "site/assets/app.js": """globalThis.run = () => {
            document.querySelector("ul").innerHTML = "<li>x".repeat(9);
        };""",
    },
    "dist": {
        "dist/index.html": """<!doctype html>
            <script type="module" src="/demo/assets/app.js"></script>""",
        "dist/assets/app.js": f"""if (location.pathname.startsWith("/demo/"))
            globalThis.run = () => {WORK};""",
    },
    "worker.js": {"worker.js": WORKER, "w.js": f"onmessage = () => postMessage({WORK});"},
}
FAULTS = {
    "lib.mjs:2": (
        "a.mjs",
        {"a.mjs": 'export * from "./lib.mjs";', "lib.mjs": "export const run = () =>\n missing;"},
    ),
    "lib.js:3": ("a.js", {"a.js": 'load("lib.js");', "lib.js": "\n\nlet = = 1;"}),
    "in a function called run": ("a.js", {"a.js": f"function bench() {{ return {WORK}; }}"}),
    "does not export its setup": (
        "a.mjs",
        {"a.mjs": f"function setup() {{}}\nexport const run = () => {WORK};"},
    ),
    "works for a fixed time": (
        "a.js",
        {
            "a.js": f"""function run() {{
                for (const end = Date.now() + 20; Date.now() < end; ) {WORK};
            }}"""
        },
    ),
    "too short to be timed separately": (
        "a.js",
        {
            "a.js": f"""class Benchmark {{
                prepareForNextIteration() {{ this.n = {WORK}; }}
                runIteration() {{}}
            }}"""
        },
    ),
    "m.wasm:spin:1000": ("m.wasm", {"m.wasm": WASM}),
}
MUCH_WORK = f"() => {{ for (let i = 0; i < 999; i++) {WORK}; }}"
#: Each hands its work on, and returns at once.
LEFT_TO_TIMERS = [
    f"setTimeout({MUCH_WORK}, 1);",
    f"function run() {{ setTimeout({MUCH_WORK}, 300); }}",
]
LEFT_IN_PAGES = [
    f"const run = () => postMessage(0, '*'); onmessage = {MUCH_WORK}",
    f"const run = () => requestAnimationFrame({MUCH_WORK});",
    f"""const {{ port1, port2 }} = new MessageChannel(), run = () => port2.postMessage(0);
        port1.onmessage = {MUCH_WORK}""",
]
FAULTS_OF_PAGES = {
    "/data.json (app.js:2)": (
        "a.html",
        {"a.html": '<script src="app.js"></script>', "app.js": '\nfetch("data.json")'},
    ),
    "a.html:2": (
        "a.html",
        {"a.html": f"<script>const run = () => {WORK}</script>\n<script>missing()</script>"},
    ),
    "gone.js (b.js:3)": (
        "a.html",
        {
            "a.html": '<script type="module">import "./b.js"</script>',
            "b.js": '\n\nimport "./gone.js";',
        },
    ),
    "w.js:2": ("a.js", {"a.js": WORKER, "w.js": "onmessage = () => {\n missing() }"}),
    "nothing waited for": (
        "a.js",
        {"a.js": f"const run = () => {WORK}; function check() {{ Promise.reject(1); }}"},
    ),
}


@pytest.fixture(autouse=True)
def fewer_batches(monkeypatch):
    monkeypatch.setattr(trial, "_BATCHES", 8)


def try_script(session, folder, source):
    return tried(session, write(folder, {"a.js": source}) / "a.js")


class Serving(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def check_development_server(session, folder):
    write(folder, IN_BROWSERS["site"])
    handler = functools.partial(Serving, directory=folder / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://localhost:{server.server_port}/"
        before = tried(session, url).sha256
        write(folder, {"site/assets/app.js": f"globalThis.run = () => {WORK};"})
        assert tried(session, url).sha256 != before
        write(folder, {"cdn.html": f'<script src="{url}assets/app.js"></script>'})
        with pytest.raises(
            BadInput, match=r"app\.js \(cdn\.html:1\).*Cross-Origin-Embedder-Policy.*Save a copy"
        ):
            tried(session, folder / "cdn.html")
        server.shutdown()
    with pytest.raises(BadInput, match="does not answer"):
        tried(session, url)


def check_forms(session, parent, forms):
    for number, (name, files) in enumerate(forms.items()):
        folder = write(parent / f"a 形 {number}", files)
        workload = tried(session, folder / name)
        # top.js is compiled in every call, which can keep other threads the busier.
        if name != "top.js":
            assert workload.threaded == (name == "worker.js")
        for file in [folder / name for name in files if "package" not in name]:
            original = file.read_bytes()
            file.write_bytes(original + b" ")
            with pytest.raises(BadInput, match="changed during the study"):
                workload.require_unchanged()
            file.write_bytes(original)


def check_faults(session, parent, faults):
    for number, (message, (name, files)) in enumerate(faults.items()):
        with pytest.raises(BadInput, match=re.escape(message)):
            tried(session, write(parent / f"fault{number}", files) / name)
            pytest.fail(f'nothing said "{message}"')


def check_work_left_over(session, folder, sources):
    for source in sources:
        with pytest.raises(BadInput, match="continues after the call has returned"):
            try_script(session, folder, source)


@pytest.mark.parametrize("browser", ["firefox", "chromium"])
def test_in_a_browser_every_form_runs_and_every_fault_is_placed(browser, tmp_path):
    awaited = f"const run = () => new Promise((done) => setTimeout(() => done({WORK}), 1));"
    with launched(browser) as session:
        check_forms(session, tmp_path, ANYWHERE | IN_BROWSERS)
        check_faults(session, tmp_path, FAULTS | FAULTS_OF_PAGES)
        check_work_left_over(session, tmp_path, LEFT_TO_TIMERS + LEFT_IN_PAGES)
        try_script(session, tmp_path, awaited)
        check_development_server(session, tmp_path / "served")


@pytest.mark.parametrize("browser", ["node", "spidermonkey", "javascriptcore"])
def test_in_a_shell_every_form_runs_and_every_fault_is_placed(browser, tmp_path):
    with launched(browser) as session:
        check_forms(session, tmp_path, ANYWHERE)
        check_faults(session, tmp_path, FAULTS)
        if browser != "spidermonkey":  # It has no timers.
            check_work_left_over(session, tmp_path, LEFT_TO_TIMERS)
        with pytest.raises(BadInput, match="A shell has no document: use --browser firefox"):
            try_script(session, tmp_path, "const run = () => document.title;")


def test_a_page_that_needs_webgl_is_told_that_the_browser_has_none(tmp_path):
    page = """<canvas id="c"></canvas>
        <script>const gl = c.getContext("webgl"), run = () => gl.finish();</script>"""
    workload = workloads.create(str(write(tmp_path, {"a.html": page}) / "a.html"), [])
    with Surveyor(install=True) as surveyor:
        settings = Settings(prefs={"webgl.disabled": True})
        session = Session(Arm("plain", surveyor.engine("firefox"), frozenset(), settings, {}))
        with (
            closing(session.instance),
            pytest.raises(BadInput, match="asks for WebGL, which this browser lacks"),
        ):
            session.instance.start()
            workload.try_on(lambda: nullcontext(session))


def test_a_workers_time_is_measured_and_its_thread_verified(cli, ssbd):
    cli.write(
        "pool.js",
        """const body = `const { parentPort } = require("worker_threads");
            const cells = new Int32Array(64);
            parentPort.on("message", function work() {
                for (let i = 0; i < 3e6; i++) cells[cells[i & 63] & 63] += i;
                parentPort.postMessage(0);
            });`;
        const worker = new (require("worker_threads").Worker)(body, { eval: true });
        const run = () => new Promise((done) => {
            worker.once("message", done);
            worker.postMessage(0);
        });
        """,
    )
    summary = cli.json(
        "matrix", "--browser", "node", "--arms", "none,ssbd", "--rounds", 1, "--workload", "pool.js"
    )
    assert (summary["metric"], summary["off_thread_pct"] > 50) == ("process_cpu_time", True)
    assert summary["arms"][1]["observed"]["threads"] > 1
    assert summary["arms"][1]["observed"]["ssbd"] is True
    explained = cli.json(
        "explain", "--browser", "node", "--arm", "control", "--rounds", 1, "--workload", "pool.js"
    )
    functions = explained["subtests"][0]["functions"]
    assert max(functions, key=lambda function: function["time_pct"])["name"] == "work"


def test_a_worker_that_is_not_waited_for_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_IDLE_LOOKS", 3)
    source = """const body = `require("worker_threads").parentPort.on("message", () => {
            for (let i = 0; i < 1e7; i++) Math.random();
        })`;
        const worker = new (require("worker_threads").Worker)(body, { eval: true });
        const run = () => worker.postMessage(0);"""
    with launched("node") as session, pytest.raises(BadInput, match="keep working"):
        try_script(session, tmp_path, source)


def test_in_node_an_empty_timer_is_no_work_and_the_timers_module_is_watched(tmp_path):
    debounced = f"""let timer;
        function run() {{ clearTimeout(timer); timer = setTimeout(() => 0, 500); return {WORK}; }}
    """
    left = f"const run = () => require('timers').setImmediate({MUCH_WORK});"
    with launched("node") as session:
        try_script(session, tmp_path, debounced)
        check_work_left_over(session, tmp_path, [left])


def test_a_program_that_exits_is_pointed_to_exec(tmp_path):
    with launched("node") as session, pytest.raises(BadInput) as refusal:
        try_script(session, tmp_path, 'console.log("usage: exits.js SIZE"); process.exit(7);')
    for words in ("exited with code 7", "usage: exits.js SIZE", "npm run exec"):
        assert words in str(refusal.value)


def test_a_preparation_is_not_timed(cli):
    """It takes forty times as long as the iteration."""
    source = """class Benchmark {
        prepareForNextIteration() { if (PREPARES) this.runIteration(0, 40); }
        runIteration(_, times = 1) {
            let sum = 1.5;
            for (let i = 0; i < times * 1e5; i++) sum = Math.sqrt(sum + i);
            this.sum = sum;
        }
    }"""
    study = ("--browser", "spidermonkey", "--workload", "a.js", "--arms", "none", "--rounds", 1)

    def nanoseconds(prepares, *options):
        cli.write("a.js", source.replace("PREPARES", prepares))
        absolute = cli.json("matrix", *study, *options)["arms"][0]["absolute"]
        return absolute["total"] if absolute["unit"] == "ns" else 1e9 / absolute["total"]

    plain = nanoseconds("false")
    assert max(nanoseconds("true"), nanoseconds("true", "--protocol", "official")) < 10 * plain


def test_one_thread_without_ssbd_is_not_in_force(ssbd):
    """The main thread has it, and a second thread takes it off again."""
    script = """
import sys, threading
from specctl import kernel
def other(): kernel.backend().set_speculation_ctrl(0, 2); print(flush=True); sys.stdin.read()
threading.Thread(target=other).start()
sys.stdin.read()
"""
    with Tree(
        [*host.wrapper_command("prctl"), sys.executable, "-c", script], dict(os.environ), pipes=True
    ) as tree:
        tree.pipes[1].readline()
        pid = tree.pids()[-1]

        def observed_ssbd(threads):
            engine = SimpleNamespace(observe=lambda page: {})
            page = SimpleNamespace(pid=pid, tree=tree, threads=lambda: threads)
            return verify.observe(engine, page, {})["ssbd"]

        assert observed_ssbd([pid]) is True
        assert observed_ssbd(procs.threads(pid)) == "differs between threads"
