import subprocess

import pytest

from support.code import Context, path_with
from support.connect import wait_until
from support.processes import state_of
from support.sdks import node, node_with, old_node


@pytest.fixture
def js(start_agent, tmp_path):
    return Context.create(
        start_agent(env=path_with(node())).client, language="js", cwd=str(tmp_path)
    )


def test_state_lasts_and_may_be_declared_again(js):
    assert js("const a = 1; let b = 2; class C {}; function f() { return a + b }").error is None
    assert js("f()").text == "3"
    assert js("const a = await Promise.resolve(40); f()").text == "42"
    assert js("const process = 1, Promise = 2, JSON = 3; undefined").result is None
    assert js("'é😀'").text == "é😀"


def test_a_script_finds_that_it_is_the_main_module(js):
    assert js("if (require.main === module) console.log('main')").stdout == "main\n"


def test_a_syntax_error_says_where(js):
    assert js("1\nlet x = ;").error["traceback"].endswith("at cell-1:2:9")


def test_an_unhandled_rejection_is_reported_in_its_run(js):
    assert "Error: lost" in js("(async () => { throw new Error('lost') })(); 1").stderr


def test_values(js):
    assert js("({ a: [1, 'é'] })").result["json"] == {"a": [1, "é"]}
    assert js("const loop = {}; loop.loop = loop; loop").text == "<ref *1> { loop: [Circular *1] }"
    assert [js(code).text for code in ("null", "NaN", "10n", "new Map()")] == [
        *("null", "NaN", "10n", "Map(0) {}")
    ]
    main = js("async function main() { await 0; console.log('in'); return 1 }\nmain()")
    assert (main.stdout, main.text) == ("in\n", "1")


def test_require_and_import_find_the_working_directory(js, tmp_path):
    (tmp_path / "node_modules/dep").mkdir(parents=True)
    (tmp_path / "node_modules/dep/index.js").write_text("exports.n = 1")
    (tmp_path / "mine.mjs").write_text("export default 2; export const three = 3")
    assert js("require('dep').n").text == "1"
    assert js("(await import('./mine.mjs')).default").text == "2"
    assert js("import two, {\n three as n } from './mine.mjs'\ntwo * n").text == "6"
    assert js("import * as all from './mine.mjs'; import 'dep'; all.three").text == "3"
    text = "import a from 'b'; import(c)"
    assert js(f"import path from 'node:path' // import(\npath.basename(`{text}`)").text == text


def test_errors(js):
    js("function f() {\n  throw new TypeError('bad')\n}")
    run = js("console.log('out'); console.error('err'); f()")
    assert (run.stdout, run.stderr) == ("out\n", "err\n")
    assert (run.error["name"], run.error["value"]) == ("TypeError", "bad")
    assert run.error["traceback"] == "TypeError: bad\n    at f (cell-1:2:9)\n    at cell-2:1:43"
    assert "Caused by: Error: b" in js("throw Error('a', { cause: Error('b') })").error["traceback"]
    assert js("1 +* 2").error["name"] == "SyntaxError"
    assert js("await Promise.reject('why')").error["value"] == "why"
    assert js("throw { get code() { throw 1 } }").error["name"] == "Error"


def test_an_error_in_a_callback_does_not_end_the_context(js):
    run = js("let x = 1; await new Promise((r) => setTimeout(() => { setTimeout(r); no() }))")
    assert "no is not defined" in run.stderr
    assert js("x").text == "1"


def test_all_output_comes_in_order_before_the_end(js):
    run = js(
        "console.log('done 0');"
        "require('child_process').execSync('echo child', { stdio: 'inherit' });"
        "process.stdout.write('x'.repeat(3e6)); undefined"
    )
    assert run.stdout == "done 0\nchild\n" + "x" * 3_000_000


def test_large_code_and_variables(js):
    code = f"'{'é' * 200_000}'.length + process.env.A"
    assert js(code, env_vars={"A": "=\n"}).text == "200000=\n"
    assert js("process.env.A").result is None


@pytest.mark.parametrize(
    "waiting",
    [
        "console.log('waiting'); while (true) {}",
        "import os from 'os'; console.log('waiting'); while (true) {}",
        "await pause(1); console.log('waiting'); await new Promise(() => {})",
        "while (true) { await pause(1); console.log('waiting') }",
    ],
)
def test_a_client_that_leaves_interrupts_and_the_variables_survive(js, waiting):
    js("const pause = require('timers/promises').setTimeout; let x = 'kept'")
    js.start(waiting).until_printed("waiting").leave()
    after = js("await pause(50); x")
    assert (after.text, after.stdout, after.stderr) == ("kept", "", "")


def test_an_interrupt_in_the_middle_of_printing_spoils_nothing(js):
    for _ in range(5):
        js.start("while (true) console.log('again')").until_printed("again").leave()
        assert js("console.log('next')").stdout == "next\n"


def test_a_cell_that_can_never_end_survives_the_garbage_collector(js):
    js("require('v8').setFlagsFromString('--expose-gc'); gc = require('vm').runInNewContext('gc')")
    collect = "setTimeout(() => { gc(); console.log('collected') })"
    js.start(f"{collect}; await new Promise(() => {{}})").until_printed("collected").leave()
    assert js("gc(); 1").text == "1"


def test_an_interrupt_reaches_the_children_of_a_cell_that_waits(js):
    start = "const child = require('child_process').spawn('sleep', ['300']); console.log(child.pid)"
    run = js.start(f"{start}; await new Promise(() => {{}})").until_printed("\n")
    js.post("interrupt")
    assert run.wait().error["name"] == "Interrupted"
    wait_until(lambda: state_of(run.stdout.strip()) in (None, "Z"))


def test_exit_gives_a_clear_error_and_the_next_run_works(js):
    assert "exit status 4" in js("process.exit(4)").error["value"]
    assert js("1").text == "1"


MODULES = [
    "export const two = 2; export let a = 1, b = 2; console.log(two, a, b)",
    "export function f() { return 1 }\nexport async function* g() {}\nexport class C {}\n"
    "console.log(f(), g.name, C.name)",
    "export default function named() { return 1 }\nconsole.log(named())",
    "export default class extends Error {}\nconsole.log(1)",
    "export default { a: console.log(1) }",
    "const a = 1; export { a, a as b, a as 'c d' }\n(() => console.log(a))()",
    "export * from './loud.mjs'; export * as ns from './loud.mjs'; export { x } from './loud.mjs'",
    "console.log(sep); import { sep } from 'node:path'",
    "import d, * as all from './loud.mjs'; console.log(d, all.x)",
    "import {\n  x as y, // one\n  /* two */ default as d,\n  'a-b' as é,\n} from './loud.mjs'\n"
    "console.log(y, d, é)",
    "import{x}from'./loud.mjs';import from from './loud.mjs';console.log(x,from)",
    "import data from './data.json' with { type: 'json' }\nconsole.log(data)",
    "console.log(import.meta.dirname, new URL('./x', import.meta.url).href)",
    "console.log(import.meta.resolve('./x'), import.meta.resolve('fs'))",
    "import { createRequire } from 'module'; const require = createRequire(import.meta.url)\n"
    "const __dirname = 1; console.log(require('./data.json'))",
    "#!/usr/bin/env node\r\nimport os from 'os'\r\nconsole.log('😀'); export const n = os.EOL",
    "const o = { export: 1, import(n) { return n } }; console.log(o.import(2), 'export const a')",
    "console.log(`import a from 'b' ${(await import('path')).sep}`, /export default/.source)",
    "if (process.argv[1] === import.meta.filename) console.log('main')",
    "import { missing } from './loud.mjs'",
    "export const = 1",
]


@pytest.mark.parametrize("source", MODULES)
def test_a_cell_may_use_module_syntax(js, tmp_path, source):
    (tmp_path / "data.json").write_text('{"a": 1}')
    (tmp_path / "loud.mjs").write_text(
        "const x = 1; export { x, x as 'a-b' }; export default 2; console.error('loaded')"
    )
    (tmp_path / "cell.mjs").write_text(source)
    real = subprocess.run([node(), "cell.mjs"], cwd=tmp_path, capture_output=True, text=True)
    run = js(source)
    assert run.stdout == real.stdout
    if real.returncode == 0:
        assert (run.error, run.stderr) == (None, real.stderr)
    else:
        assert run.error["name"] == "SyntaxError"


def test_exports_last_and_lines_keep_their_numbers(js):
    js("export const two = 2")
    assert js("two").text == "2"
    assert "cell-3:4:7" in js("import {\nsep\n} from 'path'\nthrow new Error()").error["traceback"]


@pytest.mark.parametrize(
    "code",
    [
        "setTimeout(() => setTimeout(() => console.log('late'), 50), 50)",
        "(async () => { await require('timers/promises').setTimeout(50); console.log('late') })()",
        "require('fs').readFile('/etc/passwd', () => console.log('late'))",
        "await 0; fs.createReadStream('/etc/hosts').on('data', () => console.log('late'))",
        "require('fs').promises.readFile('/etc/passwd').then(() => console.log('late'))",
        "require('crypto').pbkdf2('a', 'b', 1e5, 8, 'sha1', () => console.log('late'))",
        "require('zlib').gzip(Buffer.alloc(1e7), () => console.log('late'))",
        "require('child_process').exec('sleep 0.1; echo late', (_, o) => console.log(o.trim()))",
    ],
)
def test_what_a_cell_left_pending_prints_into_its_run(js, code):
    assert js(f"{code}; 1").stdout == "late\n"


def test_a_run_ends_though_its_work_never_does(js):
    forever = "setInterval(() => {}, 5); setTimeout(() => {}, 1e9)"
    assert (
        js(f"{forever}; let n = 0; (function tick() {{ n++; setTimeout(tick, 5) }})()").error
        is None
    )
    js.start("console.log('waiting'); await new Promise(() => {})").until_printed("waiting").leave()
    assert (
        js("const seen = n; await new Promise((r) => setTimeout(r, 100)); n > seen").text == "true"
    )


def test_a_package_that_was_missing_loads_once_it_is_installed(js, tmp_path):
    assert js("require('late')").error and js("import 'late'").error
    (tmp_path / "node_modules/late").mkdir(parents=True)
    (tmp_path / "node_modules/late/package.json").write_text('{"main": "main.js"}')
    (tmp_path / "node_modules/late/main.js").write_text("exports.n = 1")
    assert js("import late from 'late'; late.n + require('late').n").text == "2"


@pytest.mark.parametrize("compiler", ["node", "package"])
def test_typescript(start_agent, tmp_path, compiler):
    client = start_agent(env=path_with(node() if compiler == "node" else old_node())).client
    if compiler == "package":
        answer = client.post("/contexts", json={"language": "ts", "cwd": str(tmp_path)})
        assert (answer.status, "npm install -g typescript" in answer.text) == (500, True)
        (tmp_path / "node_modules").symlink_to(node_with("typescript").directory / "node_modules")
    ts = Context.create(client, language="TS", cwd=str(tmp_path))
    first = ts("import { sep, ParsedPath } from 'path'\nexport interface A { n: number }")
    assert (first.error, first.stderr) == (None, "")
    assert ts("const a: A = { n: await Promise.resolve<number>(6) }; a.n as number").text == "6"
    assert ts("enum E { X = 7 }\nclass C { constructor(public e: E) {} }").error is None
    assert ts("sep + a.n * new C(E.X).e").text == "/42"
    assert ts("let x: = 1").error["name"] == "SyntaxError"
    assert ts("process.argv.slice(1)").result["json"] == [f"{tmp_path}/[eval]"]
