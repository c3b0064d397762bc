//! Fails the build if llama.cpp has changed a private part that this crate relies on.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// A file of ggml's, the text that opens a block in it, the block's fingerprint, and our module.
const RELIED_ON: [(&str, &str, u64, &str); 12] = [
    ("ggml-backend-impl.h", "struct ggml_backend_buffer_type_i {", 0x2c58ed6fa2db2592, "pages"),
    ("ggml-backend-impl.h", "struct ggml_backend_buffer_type {", 0xa19a120f0f361974, "pages"),
    ("ggml-backend-impl.h", "struct ggml_backend_buffer_i {", 0x9e9bde6cf7b88ca3, "pages"),
    ("ggml-backend-impl.h", "struct ggml_backend_buffer {", 0xc1600d48bdc2df37, "pages"),
    ("ggml-backend.cpp", "ggml_backend_cpu_buffer_type(void)", 0x10fcb7115d839910, "pages"),
    ("ggml-backend.cpp", "ggml_backend_cpu_buffer_type_alloc_buffer(", 0x71b57e9f26a8d146, "pages"),
    ("ggml-backend.cpp", "for (int j0 = 0;", 0xe2e8bd563e380c7e, "hooks"),
    ("ggml.c", "struct ggml_tensor * ggml_flash_attn_ext(", 0xf49e896d0d21849e, "attention"),
    ("ggml.c", "struct ggml_tensor * ggml_custom_4d(", 0x0b39407ca2acad10, "hooks"),
    (
        "ggml-cpu/ops.cpp",
        "ggml_compute_forward_flash_attn_ext_f16_one_chunk(",
        0x8f35ee82cafa10ea,
        "attention",
    ),
    ("ggml.c", "struct ggml_tensor * ggml_mul_mat_id(", 0x8505609120645c2d, "product"),
    ("ggml.c", "struct ggml_tensor * ggml_mul_mat(", 0xdf9881c27bd2764a, "product"),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let sources = llama_cpp().expect("cannot find llama.cpp's sources; run `cargo clean`");
    for (file, opening, expected, module) in RELIED_ON {
        let path = sources.join("ggml/src").join(file);
        println!("cargo::rerun-if-changed={}", path.display());
        let found = fingerprint(&fs::read_to_string(&path).unwrap_or_default(), opening);
        if found != expected {
            println!(
                "cargo::error=`{opening}` has changed in {}. Check the module `{module}` against \
                 it, and then put its fingerprint {found:#018x} into build.rs.",
                path.display()
            );
        }
    }
}

/// The binding names only the folder that it installs into. CMake's cache there names the sources.
fn llama_cpp() -> Option<PathBuf> {
    let installed = env::var_os("DEP_LLAMA_GGML_CMAKE_DIR")?;
    let cache = Path::new(&installed).parent()?.with_file_name("build/CMakeCache.txt");
    let cache = fs::read_to_string(cache).ok()?;
    let home = cache.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    home.map(PathBuf::from).filter(|home| home.is_dir())
}

/// The FNV-1a hash of the code from `opening` to the end of its braces, less spaces and `//` comments.
fn fingerprint(source: &str, opening: &str) -> u64 {
    let rest = source.find(opening).map_or("", |start| &source[start..]);
    let code = rest.lines().flat_map(|line| line.split_once("//").map_or(line, |it| it.0).bytes());
    let (mut hash, mut depth) = (0xcbf2_9ce4_8422_2325_u64, 0);
    for byte in code.filter(|byte| !byte.is_ascii_whitespace()) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        if byte == b'}' && depth == 0 {
            break;
        }
    }
    hash
}
