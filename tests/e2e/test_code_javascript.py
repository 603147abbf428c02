import pytest

from support.code import Context, path_with
from support.connect import wait_until
from support.processes import state_of
from support.sdks import node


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


def test_a_rejection_that_nobody_handled_is_told_in_its_run(js):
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
