//! Writes GGUF files, version 3.

use std::io::{self, Write};

const ALIGNMENT: usize = 32;

pub(crate) enum Value {
    Number(u32),
    Float(f32),
    Flag(bool),
    Text(String),
    Texts(Vec<String>),
    Integers(Vec<i32>),
    Floats(Vec<f32>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Element {
    F32 = 0,
    F16 = 1,
    BF16 = 30,
}

impl Element {
    pub(crate) fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

pub(crate) struct Tensor<'a> {
    pub name: String,
    /// Outermost first, as in PyTorch.
    pub shape: Vec<usize>,
    pub element: Element,
    /// The data, in runs that follow each other. Rows can be reordered without a copy.
    pub runs: Vec<std::borrow::Cow<'a, [u8]>>,
}

impl Tensor<'_> {
    pub(crate) fn of_floats(
        name: &str,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = f32>,
    ) -> Self {
        let bytes: Vec<u8> = values.into_iter().flat_map(f32::to_le_bytes).collect();
        Self { name: name.to_owned(), shape, element: Element::F32, runs: vec![bytes.into()] }
    }
}

/// A tensor in the form in which it goes into the file.
pub(crate) trait Stored {
    fn source(&self) -> &Tensor<'_>;
    /// ggml's number for its type.
    fn kind(&self) -> u32;
    fn bytes(&self) -> usize;
    fn write_to(&self, out: &mut impl Write) -> io::Result<()>;
}

impl Stored for Tensor<'_> {
    fn source(&self) -> &Tensor<'_> {
        self
    }

    fn kind(&self) -> u32 {
        self.element as u32
    }

    fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.runs.iter().try_for_each(|run| out.write_all(run))
    }
}

pub(crate) fn write(
    out: &mut impl Write,
    metadata: &[(String, Value)],
    tensors: &[impl Stored],
) -> io::Result<()> {
    let mut header = Header(b"GGUF".to_vec());
    header.number(3);
    header.size(tensors.len());
    header.size(metadata.len());
    for (key, value) in metadata {
        header.text(key);
        header.value(value);
    }
    let mut offset = 0;
    for tensor in tensors {
        let Tensor { name, shape, .. } = tensor.source();
        header.text(name);
        header.number(shape.len() as u32);
        shape.iter().rev().for_each(|&extent| header.size(extent));
        header.number(tensor.kind());
        header.size(offset);
        offset += tensor.bytes().next_multiple_of(ALIGNMENT);
    }

    let padding = |length: usize| &[0; ALIGNMENT][..length.next_multiple_of(ALIGNMENT) - length];
    out.write_all(&header.0)?;
    out.write_all(padding(header.0.len()))?;
    for tensor in tensors {
        tensor.write_to(out)?;
        out.write_all(padding(tensor.bytes()))?;
    }
    out.flush()
}

struct Header(Vec<u8>);

impl Header {
    fn number(&mut self, number: u32) {
        self.0.extend(number.to_le_bytes());
    }

    fn size(&mut self, size: usize) {
        self.0.extend((size as u64).to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.size(text.len());
        self.0.extend(text.as_bytes());
    }

    fn array(&mut self, element_type: u32, length: usize) {
        self.number(llama_cpp_sys_2::GGUF_TYPE_ARRAY);
        self.number(element_type);
        self.size(length);
    }

    fn value(&mut self, value: &Value) {
        use llama_cpp_sys_2::{
            GGUF_TYPE_BOOL, GGUF_TYPE_FLOAT32, GGUF_TYPE_INT32, GGUF_TYPE_STRING, GGUF_TYPE_UINT32,
        };
        match value {
            Value::Number(number) => {
                [GGUF_TYPE_UINT32, *number].into_iter().for_each(|word| self.number(word))
            }
            Value::Float(float) => {
                [GGUF_TYPE_FLOAT32, float.to_bits()].into_iter().for_each(|word| self.number(word))
            }
            Value::Flag(flag) => {
                self.number(GGUF_TYPE_BOOL);
                self.0.push(u8::from(*flag));
            }
            Value::Text(text) => {
                self.number(GGUF_TYPE_STRING);
                self.text(text);
            }
            Value::Texts(texts) => {
                self.array(GGUF_TYPE_STRING, texts.len());
                texts.iter().for_each(|text| self.text(text));
            }
            Value::Floats(floats) => {
                self.array(GGUF_TYPE_FLOAT32, floats.len());
                floats.iter().for_each(|float| self.number(float.to_bits()));
            }
            Value::Integers(integers) => {
                self.array(GGUF_TYPE_INT32, integers.len());
                integers.iter().for_each(|integer| self.number(integer.cast_unsigned()));
            }
        }
    }
}
