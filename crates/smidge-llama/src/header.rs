//! Reads a GGUF file's header. The binding's reader does not say where the tensors end.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use llama_cpp_sys_2 as sys;

pub(crate) struct Header(NonNull<sys::gguf_context>);

impl Header {
    pub(crate) fn read(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        let parameters = sys::gguf_init_params { no_alloc: true, ctx: std::ptr::null_mut() };
        // SAFETY: the path is a C string, and no context is asked for.
        NonNull::new(unsafe { sys::gguf_init_from_file(path.as_ptr(), parameters) }).map(Self)
    }

    /// A whole number or a flag, or a list of them. Empty if the key is anything else.
    pub(crate) fn numbers(&self, key: &str) -> Vec<u64> {
        let Some((at, kind)) = self.find(key) else { return Vec::new() };
        let (header, is_list) = (self.0.as_ptr(), kind == sys::GGUF_TYPE_ARRAY);
        // SAFETY: the index is a key's, each getter suits that key's type, and the data holds
        // `count` numbers of `width` bytes for as long as `self` lives.
        let (bytes, width) = unsafe {
            let width = match if is_list { sys::gguf_get_arr_type(header, at) } else { kind } {
                sys::GGUF_TYPE_BOOL | sys::GGUF_TYPE_UINT8 => 1,
                sys::GGUF_TYPE_UINT16 => 2,
                sys::GGUF_TYPE_UINT32 | sys::GGUF_TYPE_INT32 => 4,
                _ => return Vec::new(),
            };
            let (data, count) = match is_list {
                true => (sys::gguf_get_arr_data(header, at), sys::gguf_get_arr_n(header, at)),
                false => (sys::gguf_get_val_data(header, at), 1),
            };
            if count == 0 {
                return Vec::new();
            }
            (std::slice::from_raw_parts(data.cast::<u8>(), count * width), width)
        };
        let little_endian =
            |it: &[u8]| it.iter().rfold(0, |sum, &byte| (sum << 8) | u64::from(byte));
        bytes.chunks(width).map(little_endian).collect()
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        let (at, _) = self.find(key).filter(|&(_, kind)| kind == sys::GGUF_TYPE_STRING)?;
        // SAFETY: the index and the type are checked, and the string lives as long as `self`.
        unsafe { CStr::from_ptr(sys::gguf_get_val_str(self.0.as_ptr(), at)) }.to_str().ok()
    }

    /// Each tensor's name, size in bytes and type.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = (&str, u64, sys::ggml_type)> {
        let header = self.0.as_ptr();
        // SAFETY: the context is valid.
        (0..unsafe { sys::gguf_get_n_tensors(header) }).filter_map(move |at| {
            // SAFETY: the index is below the number of tensors, and a name lives as long as `self`.
            unsafe {
                let name = CStr::from_ptr(sys::gguf_get_tensor_name(header, at)).to_str().ok()?;
                Some((
                    name,
                    sys::gguf_get_tensor_size(header, at) as u64,
                    sys::gguf_get_tensor_type(header, at),
                ))
            }
        })
    }

    /// How long the file is if it is whole.
    pub(crate) fn file_bytes(&self) -> u64 {
        let header = self.0.as_ptr();
        // SAFETY: each index is below the number of tensors.
        unsafe {
            let end = |at| {
                sys::gguf_get_tensor_offset(header, at) + sys::gguf_get_tensor_size(header, at)
            };
            let tensors_end = (0..sys::gguf_get_n_tensors(header)).map(end).max();
            tensors_end.map_or(0, |end| (sys::gguf_get_data_offset(header) + end) as u64)
        }
    }

    /// A key's index and type. The getters abort the process on a key of another type.
    fn find(&self, key: &str) -> Option<(i64, sys::gguf_type)> {
        let (header, key) = (self.0.as_ptr(), CString::new(key).ok()?);
        // SAFETY: the key is a C string, and an index is used only if the key was found.
        unsafe {
            let at = sys::gguf_find_key(header, key.as_ptr());
            (at >= 0).then(|| (at, sys::gguf_get_kv_type(header, at)))
        }
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: this value alone owns the context.
        unsafe { sys::gguf_free(self.0.as_ptr()) }
    }
}
