//! What is particular to each language.

use std::sync::OnceLock;

use super::{Kind, Language};
use Role::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Defines(Kind),
    /// Defines a type only if it has a body, as `struct point` in C.
    DefinesWithBody,
    /// Gives a name to a value: a function or class if the value is one, else a constant.
    Binds,
    /// As `Binds`, but only a function or class makes it a symbol.
    BindsCode,
    /// A function or class as a value.
    Anonymous(Kind),
    /// Holds one definition and is part of its text, as `export` is.
    Wraps,
    /// An attribute or decorator.
    Annotation,
    Comment,
    /// A call, with the fields that may hold what is called. Without any it is the first child.
    Calls(&'static str),
    /// A signature without a body, with the field that holds its name.
    Declares(&'static str),
    Imports,
    Name,
}

impl Role {
    /// The roles that all grammars name alike.
    pub(super) fn by_convention(kind: &str) -> Option<Self> {
        let is = |suffix| kind.ends_with(suffix);
        (is("identifier").then_some(Name)).or(is("comment").then_some(Comment))
    }
}

const FUNCTION: Role = Defines(Kind::Function);
const CLASS: Role = Defines(Kind::Class);
const CONSTANT: Role = Defines(Kind::Constant);
const CLOSURE: Role = Anonymous(Kind::Function);

pub(super) static LANGUAGES: [&Language; 17] = [
    &PYTHON,
    &JAVASCRIPT,
    &TYPESCRIPT,
    &TSX,
    &RUST,
    &GO,
    &JAVA,
    &C,
    &CPP,
    &C_SHARP,
    &RUBY,
    &PHP,
    &BASH,
    &VUE,
    &SVELTE,
    &KOTLIN,
    &SWIFT,
];

pub(super) static PYTHON: Language = Language {
    name: "python",
    line_comment: "#",
    extensions: &["py", "pyi", "pyw"],
    grammar: || tree_sitter_python::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_definition"),
        (CLASS, "class_definition"),
        (Binds, "assignment"),
        (CLOSURE, "lambda"),
        (Wraps, "decorated_definition expression_statement"),
        (Annotation, "decorator"),
        (Calls("function"), "call raise_statement"),
        (Imports, "import_statement import_from_statement future_import_statement"),
    ],
    exits: &[
        "exit",
        "quit",
        "_exit",
        "sys.exit",
        "os._exit",
        "os.abort",
        "os.kill",
        "pytest.exit",
        "SystemExit",
        "raise SystemExit",
    ],
    test_prefixes: &["test", "Test"],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

/// JavaScript's nodes are a subset of TypeScript's, so the three dialects share a table.
const fn ecmascript(
    name: &'static str,
    extensions: &'static [&'static str],
    grammar: fn() -> tree_sitter::Language,
) -> Language {
    Language {
        name,
        line_comment: "//",
        extensions,
        grammar,
        roles: &[
            (FUNCTION, "function_declaration generator_function_declaration method_definition"),
            (CLASS, "class_declaration abstract_class_declaration interface_declaration"),
            (CLASS, "enum_declaration type_alias_declaration internal_module"),
            (Binds, "variable_declarator"),
            (BindsCode, "assignment_expression pair field_definition public_field_definition"),
            (CLOSURE, "arrow_function function_expression generator_function"),
            (Anonymous(Kind::Class), "class"),
            (Wraps, "export_statement lexical_declaration variable_declaration"),
            (Wraps, "expression_statement ambient_declaration"),
            (Annotation, "decorator"),
            (Calls("function constructor"), "call_expression new_expression"),
            (Declares("name"), "function_signature method_signature abstract_method_signature"),
            (Imports, "import_statement"),
            (Name, "shorthand_property_identifier_pattern"),
        ],
        exits: &[
            "process.exit",
            "process.abort",
            "process.reallyExit",
            "process.kill",
            "Deno.exit",
        ],
        test_prefixes: &[],
        test_calls: &["test", "it", "describe", "suite"],
        roles_by_id: OnceLock::new(),
    }
}

static JAVASCRIPT: Language = ecmascript("javascript", &["js", "mjs", "cjs", "jsx"], || {
    tree_sitter_javascript::LANGUAGE.into()
});
static TYPESCRIPT: Language = ecmascript("typescript", &["ts", "mts", "cts"], || {
    tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()
});
static TSX: Language = ecmascript("tsx", &["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into());

static VUE: Language =
    ecmascript("vue", &["vue"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into());
static SVELTE: Language =
    ecmascript("svelte", &["svelte"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into());

static RUST: Language = Language {
    name: "rust",
    line_comment: "//",
    extensions: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_item function_signature_item macro_definition"),
        (CLASS, "struct_item enum_item union_item trait_item impl_item mod_item type_item"),
        (CONSTANT, "const_item static_item"),
        (Annotation, "attribute_item"),
        (Calls("function macro"), "call_expression macro_invocation"),
        (Imports, "use_declaration extern_crate_declaration"),
    ],
    exits: &[
        "exit",
        "abort",
        "process::exit",
        "process::abort",
        "std::process::exit",
        "std::process::abort",
        "::std::process::exit",
        "libc::exit",
        "libc::_exit",
    ],
    test_prefixes: &[],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

static GO: Language = Language {
    name: "go",
    line_comment: "//",
    extensions: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_declaration method_declaration"),
        (CLASS, "type_spec type_alias"),
        (CONSTANT, "const_spec var_spec"),
        (CLOSURE, "func_literal"),
        (Wraps, "type_declaration const_declaration var_declaration"),
        (Calls("function"), "call_expression"),
        (Declares("name"), "method_elem"),
        (Imports, "import_declaration"),
    ],
    exits: &["os.Exit", "syscall.Exit", "log.Fatal", "log.Fatalf", "log.Fatalln"],
    test_prefixes: &["Test", "Benchmark", "Fuzz", "Example"],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

static JAVA: Language = Language {
    name: "java",
    line_comment: "//",
    extensions: &["java"],
    grammar: || tree_sitter_java::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "method_declaration constructor_declaration compact_constructor_declaration"),
        (CLASS, "class_declaration interface_declaration enum_declaration record_declaration"),
        (CLASS, "annotation_type_declaration"),
        (CONSTANT, "field_declaration constant_declaration"),
        (CLOSURE, "lambda_expression"),
        (Annotation, "annotation marker_annotation"),
        (Calls("name type"), "method_invocation object_creation_expression"),
        (Imports, "import_declaration"),
    ],
    exits: &["System.exit", "Runtime.getRuntime().exit", "Runtime.getRuntime().halt"],
    test_prefixes: &[],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

/// C's nodes are a subset of those of C++.
const fn c_family(
    name: &'static str,
    extensions: &'static [&'static str],
    grammar: fn() -> tree_sitter::Language,
) -> Language {
    Language {
        name,
        line_comment: "//",
        extensions,
        grammar,
        roles: &[
            (FUNCTION, "function_definition preproc_function_def"),
            (CLASS, "type_definition alias_declaration"),
            (DefinesWithBody, "struct_specifier union_specifier enum_specifier class_specifier"),
            (CONSTANT, "preproc_def"),
            (Binds, "init_declarator"),
            (CLOSURE, "lambda_expression"),
            (Wraps, "template_declaration declaration"),
            (Annotation, "attribute_declaration"),
            (Calls("function type"), "call_expression new_expression"),
            (Declares("declarator"), "function_declarator"),
            (Imports, "preproc_include using_declaration"),
        ],
        exits: &["exit", "_exit", "_Exit", "quick_exit", "std::exit", "std::_Exit"],
        test_prefixes: &["test_", "TEST"],
        test_calls: &[],
        roles_by_id: OnceLock::new(),
    }
}

static C: Language = c_family("c", &["c"], || tree_sitter_c::LANGUAGE.into());
// A `.h` file may be either language, and the larger grammar reads both.
static CPP: Language = c_family("cpp", &["cpp", "cc", "cxx", "h", "hpp", "hh", "hxx"], || {
    tree_sitter_cpp::LANGUAGE.into()
});

static C_SHARP: Language = Language {
    name: "csharp",
    line_comment: "//",
    extensions: &["cs"],
    grammar: || tree_sitter_c_sharp::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "method_declaration constructor_declaration property_declaration"),
        (FUNCTION, "local_function_statement"),
        (CLASS, "class_declaration interface_declaration struct_declaration enum_declaration"),
        (CLASS, "record_declaration delegate_declaration"),
        (Binds, "variable_declarator"),
        (CLOSURE, "lambda_expression"),
        (Wraps, "field_declaration variable_declaration"),
        (Annotation, "attribute_list"),
        (Calls("function type"), "invocation_expression object_creation_expression"),
        (Imports, "using_directive"),
    ],
    exits: &["Environment.Exit", "System.Environment.Exit", "Environment.FailFast"],
    test_prefixes: &[],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

static RUBY: Language = Language {
    name: "ruby",
    line_comment: "#",
    extensions: &["rb", "rake"],
    grammar: || tree_sitter_ruby::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "method singleton_method"),
        (CLASS, "class module"),
        (Binds, "assignment"),
        (CLOSURE, "lambda block do_block"),
        (Calls("method"), "call"),
        (Name, "constant"),
    ],
    exits: &["exit", "exit!", "abort", "Kernel.exit", "Process.exit", "Process.exit!"],
    test_prefixes: &["test_"],
    test_calls: &["test", "it", "describe", "context", "RSpec"],
    roles_by_id: OnceLock::new(),
};

static PHP: Language = Language {
    name: "php",
    line_comment: "//",
    extensions: &["php"],
    grammar: || tree_sitter_php::LANGUAGE_PHP.into(),
    roles: &[
        (FUNCTION, "function_definition method_declaration"),
        (CLASS, "class_declaration interface_declaration trait_declaration enum_declaration"),
        (CONSTANT, "const_element"),
        (CLOSURE, "anonymous_function arrow_function"),
        (Wraps, "const_declaration"),
        (Annotation, "attribute_list"),
        (Calls("function name"), "function_call_expression member_call_expression"),
        (Calls("name"), "scoped_call_expression object_creation_expression"),
        (Imports, "namespace_use_declaration"),
        (Name, "name"),
    ],
    exits: &["exit", "die"],
    test_prefixes: &["test"],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

pub(super) static BASH: Language = Language {
    name: "bash",
    line_comment: "#",
    extensions: &["sh", "bash"],
    grammar: || tree_sitter_bash::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_definition"),
        (Binds, "variable_assignment"),
        (Wraps, "declaration_command"),
        (Calls("name"), "command"),
        (Name, "command_name variable_name"),
    ],
    exits: &["exit"],
    test_prefixes: &["test_"],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

static KOTLIN: Language = Language {
    name: "kotlin",
    line_comment: "//",
    extensions: &["kt", "kts"],
    grammar: || tree_sitter_kotlin_ng::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_declaration"),
        (CLASS, "class_declaration object_declaration type_alias"),
        (CONSTANT, "variable_declaration"),
        (
            CLOSURE,
            "lambda_literal anonymous_function anonymous_initializer secondary_constructor getter setter",
        ),
        (Wraps, "property_declaration"),
        (Annotation, "annotation"),
        (Calls(""), "call_expression"),
        (Imports, "import"),
    ],
    exits: &["exitProcess", "System.exit"],
    test_prefixes: &[],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};

static SWIFT: Language = Language {
    name: "swift",
    line_comment: "//",
    extensions: &["swift"],
    grammar: || tree_sitter_swift::LANGUAGE.into(),
    roles: &[
        (FUNCTION, "function_declaration init_declaration protocol_function_declaration"),
        (CLASS, "class_declaration protocol_declaration typealias_declaration"),
        (CONSTANT, "property_declaration"),
        (CLOSURE, "lambda_literal computed_property"),
        (Annotation, "attribute"),
        (Calls(""), "call_expression"),
        (Imports, "import_declaration"),
    ],
    exits: &["exit", "abort"],
    test_prefixes: &["test"],
    test_calls: &[],
    roles_by_id: OnceLock::new(),
};
