use smidge_code::Kind;

use crate::language;

/// The symbols' names, marked `()` for functions, `{}` for classes and `!` for tests.
#[track_caller]
fn check(extension: &str, source: &str, expected: &str) {
    let names: Vec<_> = (language(extension).symbols(source.as_bytes()).iter())
        .map(|symbol| {
            let kind = match symbol.kind {
                Kind::Function => "()",
                Kind::Class => "{}",
                Kind::Constant => "",
            };
            format!("{}{kind}{}", symbol.name, if symbol.is_test { "!" } else { "" })
        })
        .collect();
    assert_eq!(names.join(" "), expected);
    assert_eq!(language(extension).syntax_error(source.as_bytes()), None);
}

/// The text of the symbol's lead, header, docstring and the rest.
#[track_caller]
fn check_parts(extension: &str, source: &[u8], name: &str, expected: [&str; 4]) {
    let symbols = language(extension).symbols(source);
    let it = symbols.iter().find(|symbol| symbol.name == name).unwrap();
    let cuts = [it.lead, it.range.start, it.header_end, it.doc_end, it.range.end];
    let parts: Vec<_> =
        cuts.windows(2).map(|at| String::from_utf8_lossy(&source[at[0]..at[1]])).collect();
    assert_eq!(parts, expected);
    let line_of = |at: usize| 1 + source[..at].iter().filter(|byte| **byte == b'\n').count();
    assert_eq!((it.line, it.end_line), (line_of(it.range.start), line_of(it.range.end)));
}

#[test]
fn python() {
    let source = "LIMIT = 3\nclass Cart:\n    rate = 2\n    async def total(self):\n        x = 1\n        \
        def inner(): pass\ndouble = lambda x: x * 2\ndef testimony(): pass\nclass TestCart:\n    def helper(self): pass\n";
    check(
        "py",
        source,
        "LIMIT Cart{} Cart.rate Cart.total() Cart.total.inner() double() testimony() TestCart{}! TestCart.helper()!",
    );
    let source = b"class A:\n    # Why.\n    @cache\n    def f(\n        x: int,\n    ) -> int:  # note\n        \"\"\"Doc.\"\"\"\n        return x\n        # after\n\nb = 1\n";
    let header = "    def f(\n        x: int,\n    ) -> int:";
    check_parts(
        "py",
        source,
        "A.f",
        [
            "    # Why.\n    @cache\n",
            header,
            "  # note\n        \"\"\"Doc.\"\"\"",
            "\n        return x",
        ],
    );
}

#[test]
fn sources_as_people_save_them() {
    let source = b"\xef\xbb\xbfdef f():\r\n    return 1\r\n# caf\xe9\r\n\r\ndef g():\r\n    return '\xe9'\r\n";
    check_parts("py", source, "f", ["", "def f():", "", "\r\n    return 1"]);
    check_parts("py", source, "g", ["", "def g():", "", "\r\n    return '\u{fffd}'"]);
    assert_eq!(language("py").syntax_error(source), None);
}

#[test]
fn javascript() {
    let source = "const MAX = 1, min = () => 0;\nfunction a() { const local = 1; const b = () => 1; }\n\
        class C { static x = () => 1; get y() { return 1; } }\nC.prototype.z = function () {};\n\
        module.exports.d = async () => {};\nexport default function () {}\n\
        describe('cart', () => { it.skip('adds up', () => {}); });\n";
    check(
        "js",
        source,
        "MAX min() a() a.b() C{} C.x() C.y() C.z() d() default() cart()! cart.adds up()!",
    );
    let source = b"let a;\n\n/** Doc. */\nexport const f = (x) => {\n  return x;\n};\n";
    check_parts(
        "js",
        source,
        "f",
        ["/** Doc. */\n", "export const f = (x) => {", "", "\n  return x;\n};"],
    );
    check_parts("js", b"const f = (x) => x + 1\n", "f", ["", "const f = (x) =>", "", " x + 1"]);
}

#[test]
fn typescript() {
    let source = "export interface A { a(): void }\ntype B = string;\nenum C { X }\n\
        abstract class D<T> { private f = (): void => {}; g(x: T): T { return x; } }\nnamespace N { export function h() {} }\n";
    check("ts", source, "A{} B{} C{} D{} D.f() D.g() N{} N.h()");
    check("tsx", "export const View = (p: Props) => <b>{p.x}</b>;\n", "View()");
    let source = b"@Component({})\nexport class A {\n  @Input()\n  f() {}\n}\n";
    check_parts("ts", source, "A.f", ["  @Input()\n", "  f() {", "", "}"]);
    check_parts(
        "ts",
        source,
        "A",
        ["@Component({})\n", "export class A {", "", "\n  @Input()\n  f() {}\n}"],
    );
}

#[test]
fn rust() {
    let source = "const N: u8 = 1;\nstruct S<T>(T);\nimpl<T> fmt::Debug for S<T> { fn fmt(&self) {} }\n\
        trait T { fn f(); }\n#[cfg(not(test))]\nfn real() {}\n#[cfg(test)]\nmod tests { fn helper() {} }\n#[tokio::test]\nasync fn t() {}\n";
    check("rs", source, "N S{} S{} S.fmt() T{} T.f() real() tests{}! tests.helper()! t()!");
    let source = b"//! File.\n/// Doc.\n#[inline]\npub fn f<T>(x: T) -> T\nwhere\n    T: Copy,\n{\n    x\n}\n";
    check_parts(
        "rs",
        source,
        "f",
        [
            "/// Doc.\n#[inline]\n",
            "pub fn f<T>(x: T) -> T\nwhere\n    T: Copy,\n{",
            "",
            "\n    x\n}",
        ],
    );
}

#[test]
fn go() {
    let source = "package p\nconst (\n\tA = 1\n\tB = 2\n)\ntype S[T any] struct{}\nfunc (s *S[T]) M() { var x = 1 }\nfunc TestM(t *testing.T) {}\n";
    check("go", source, "A B S{} S.M() TestM()!");
    check_parts(
        "go",
        b"package p\n\n// S is.\ntype S struct {\n\tx int\n}\n",
        "S",
        ["// S is.\n", "type S struct {", "", "\n\tx int\n}"],
    );
}

#[test]
fn java_and_c_sharp() {
    let source = "class A {\n  static final int N = 1;\n  A() {}\n  @Test\n  void adds() {}\n  enum E { X }\n}\n";
    check("java", source, "A{} A.N A.A() A.adds()! A.E{}");
    check_parts(
        "java",
        b"class A {\n  /** Doc. */\n  @Override\n  public int f() { return 1; }\n}",
        "A.f",
        ["  /** Doc. */\n  @Override\n", "  public int f() {", "", " return 1; }"],
    );
    let source = "namespace N;\nclass A {\n  const int Max = 1;\n  int P { get; }\n  [Fact]\n  public void Adds() { var x = 1; }\n}\n";
    check("cs", source, "A{} A.Max A.P() A.Adds()!");
}

#[test]
fn c_and_cpp() {
    let source = "#define N 1\nstatic int limit = 2;\ntypedef struct { int x; } point;\nstruct node { struct node *next; };\nchar **split(struct node *n) { int i = 0; }\nint declared(void);\n";
    check("c", source, "N limit point{} node{} split()");
    check_parts("c", source.as_bytes(), "N", ["", "#define N 1", "", ""]);
    let source = "namespace n {\nclass A { int &f() { return x; } };\nvoid A::g() {}\ntemplate <class T>\nT h(T x) { return x; }\n}\n";
    check("cpp", source, "A{} A.f() A.g() h()");
    check_parts(
        "cpp",
        source.as_bytes(),
        "h",
        ["", "template <class T>\nT h(T x) {", "", " return x; }"],
    );
}

#[test]
fn ruby_php_and_bash() {
    let source = "module M\n  MAX = 1\n  class A\n    def self.f(x)\n      y = x\n    end\n  end\nend\nRSpec.describe M do\n  it 'works' do\n  end\nend\n";
    check("rb", source, "M{} M.MAX M.A{} M.A.f() M()! M.works()!");
    check_parts(
        "rb",
        source.as_bytes(),
        "M.A.f",
        ["", "    def self.f(x)", "", "\n      y = x\n    end"],
    );
    check(
        "php",
        "<?php\nconst N = 1;\nfunction f() {}\nclass A { public function testIt() {} }\n",
        "N f() A{} A.testIt()!",
    );
    check("sh", "N=1\nX=2 run\nf() {\n  local y=1\n}\nfunction g { :; }\n", "N f() g()");
}

#[test]
fn references_tell_calls_from_other_uses() {
    let listed = |extension: &str, source: &str| {
        let references = language(extension).references(source.as_bytes());
        let show = |it: &smidge_code::Reference| {
            format!("{}{}:{}", it.name, if it.is_call { "()" } else { "" }, it.line)
        };
        references.iter().map(show).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(listed("py", "def f():\n    a.b(c)  # d()\n    'e()'\n"), "a:2 b():2 c:2");
    assert_eq!(
        listed("rs", "impl S { fn f() { assert!(g(x)); h::<T>(); } }"),
        "S:1 assert():1 g():1 x:1 h():1 T:1"
    );
    assert_eq!(listed("rb", "a.b c\n"), "a:1 b():1 c:1");
    assert_eq!(listed("sh", "f() { g $x; }\n"), "g():1 x:1");
    assert_eq!(listed("java", "class A { void f() { new B().g(); } }"), "B():1 g():1");
    assert_eq!(listed("c", "int *f(void);\nint g() { return f(); }"), "f:1 f():2");
    assert_eq!(listed("h", "class A { void f(); };\nvoid n::g(int = h());"), "f:1 n:2 g:2 h():2");
    assert_eq!(listed("ts", "interface A { f(): void }\ndeclare function g(): void;"), "f:1 g:2");
    assert_eq!(listed("go", "type A interface { f() }\n"), "f:1");
}

#[test]
fn calls_that_end_the_process_are_counted() {
    for (extension, source, expected) in [
        ("py", "sys.exit(0)\nexit()\nos._exit(1)\nraise SystemExit\nraise SystemExit(2)\n", 5),
        ("py", "# exit()\nx = 'sys.exit(0)'\ndoor.exit()\n", 0),
        ("js", "process.exit(0); menu.exit();", 1),
        ("rs", "fn f() { std::process::exit(0); process::abort(); span.exit(); }", 2),
        ("go", "package p\nfunc f() { os.Exit(0) }", 1),
        ("java", "class A { void f() { System.exit(0); } }", 1),
        ("c", "void f() { exit(0); }", 1),
        ("rb", "exit\nexit 1\n", 2),
        ("php", "<?php exit; die('x');", 2),
        ("sh", "exit 0\n", 1),
    ] {
        assert_eq!(language(extension).leaves_process(source.as_bytes()), expected, "{source}");
    }
}

#[test]
fn components_and_phone_apps_have_symbols_and_references() {
    let vue = "<template>\n<p :a=\"sum(1)\" title=\"sum\">sum {{ sum(2) }}</p>\n</template>\n<script setup lang=\"ts\" generic=\"T extends A<B>\">\nconst LIMIT = 1\nfunction sum(a: number) { return a }\n</script>\n";
    let svelte = "<script>\nexport function sum(a) { return a }\n</script>\n<p>sum {sum(2)}</p>\n<style>p { sum: 1 }</style>";
    let kotlin = "import a.B\nconst val LIMIT = 1\nclass Cart {\n    fun sum(a: Int): Int {\n        val b = a\n        return b\n    }\n}\nfun main() = Cart().sum(1)\n";
    let swift = "import A\nlet LIMIT = 1\nstruct Cart {\n    init() {}\n    func sum(a: Int) -> Int {\n        let b = a\n        return b\n    }\n}\nextension Cart {\n    func twice() -> Int { sum(a: 2) }\n}\n";
    for (path, source, names, uses) in [
        ("a.vue", vue, "LIMIT:5 sum:6", &[2, 2][..]),
        ("b.vue", "<template><p>{{ sum(1) }}</p></template>", "", &[1]),
        ("a.svelte", svelte, "sum:2", &[4]),
        ("a.kt", kotlin, "LIMIT:2 Cart:3 Cart.sum:4 main:9", &[9]),
        ("a.swift", swift, "LIMIT:2 Cart:3 Cart.init:4 Cart.sum:5 Cart:10 Cart.twice:11", &[11]),
    ] {
        let language = smidge_code::Language::of(path.as_ref()).unwrap();
        let (symbols, references) = language.analyse(source.as_bytes());
        let found: Vec<_> = symbols.iter().map(|it| format!("{}:{}", it.name, it.line)).collect();
        let calls: Vec<_> = references
            .iter()
            .filter(|it| it.name == "sum" && it.is_call)
            .map(|it| it.line)
            .collect();
        assert_eq!(
            (&*found.join(" "), &*calls, language.syntax_error(source.as_bytes())),
            (names, uses, None)
        );
        let opens = |it: &smidge_code::Symbol| source[..it.header_end].ends_with('{');
        assert!(symbols.iter().filter(|it| it.short_name() == "sum").all(opens), "{path}");
    }
}
