//! Each kernel against sums in 64-bit floats, of the weights as ggml itself reads them.

use std::ptr::null_mut;

use fastrand::Rng;
use half::f16;

use super::*;

const TYPES: [ggml::ggml_type; 4] =
    [ggml::GGML_TYPE_Q4_K, ggml::GGML_TYPE_Q5_K, ggml::GGML_TYPE_Q6_K, ggml::GGML_TYPE_Q8_0];

/// Any bits are weights, once the factors are finite. Equal bytes make the most extreme sums.
fn fill_weights(kind: ggml::ggml_type, bytes: &mut [u8], random: &mut Rng) {
    let (size, factors): (_, &[usize]) = match format_of(kind).unwrap() {
        Format::Q8 => (34, &[0]),
        Format::Q6K => (210, &[208]),
        format => (format.file_bytes(), &[0, 2]),
    };
    for block in bytes.chunks_mut(size) {
        match random.choice([None, None, Some(0), Some(0x7f), Some(0x80), Some(0xff)]).unwrap() {
            Some(extreme) => block.fill(extreme),
            None => random.fill(block),
        }
        if kind == ggml::GGML_TYPE_Q6_K && random.bool() {
            block[192..].fill(0x80);
        }
        for &at in factors {
            let size = random.choice([0.0, 1e-6, 1e-3, 1e-3, 1e-3]).unwrap();
            block[at..at + 2]
                .copy_from_slice(&f16::from_f32((random.f32() - 0.5) * size).to_le_bytes());
        }
    }
}

/// Multiples of a block's unit, of which 127 is among each 32, so that rounding changes nothing.
fn fill_inputs(numbers: &mut [f32], random: &mut Rng) {
    for block in numbers.chunks_mut(256) {
        let unit = random.choice([0.0, 0.01, 0.01, 3.0]).unwrap();
        let extreme = random.choice([None, None, Some(127), Some(-127)]).unwrap();
        for (at, number) in block.iter_mut().enumerate() {
            let whole = extreme.unwrap_or(if at % 32 == 5 { 127 } else { random.i8(-127..) });
            *number = unit * f32::from(whole);
        }
    }
}

unsafe fn contents<'t, T>(tensor: *mut ggml_tensor) -> &'t mut [T] {
    // SAFETY: the caller has a tensor of `T`.
    unsafe {
        slice::from_raw_parts_mut((*tensor).data.cast(), ggml::ggml_nbytes(tensor) / size_of::<T>())
    }
}

fn check(instructions: Instructions, kind: ggml::ggml_type, random: &mut Rng) {
    let unit = if kind == ggml::GGML_TYPE_Q8_0 { 160 } else { 256 };
    let (width, rows) = (unit * random.i64(1..4), random.i64(1..80));
    let tokens = random.choice([1, 2, 3, 7, 15, 23, 24, 47]).unwrap();
    // Experts, how many each token goes to, and whether each of those has an input of its own.
    let (experts, used, sources) =
        random.choice([(1, 1, 1), (1, 1, 1), (3, 2, 1), (5, 3, 3)]).unwrap();
    // SAFETY: the context has room for all tensors, and each is used within its size.
    unsafe {
        let context = ggml::ggml_init(ggml::ggml_init_params {
            mem_size: 8 << 20,
            mem_buffer: null_mut(),
            no_alloc: false,
        });
        let weights = ggml::ggml_new_tensor_3d(context, kind, width, rows, experts);
        let batch = ggml::ggml_new_tensor_3d(context, ggml::GGML_TYPE_F32, width, sources, tokens);
        let ids = ggml::ggml_new_tensor_2d(context, ggml::GGML_TYPE_I32, used, tokens);
        fill_weights(kind, contents(weights), random);
        contents::<f32>(batch)
            .chunks_mut(width as usize)
            .for_each(|column| fill_inputs(column, random));
        contents::<i32>(ids).fill_with(|| random.i32(0..experts as i32));
        let buffer = ggml::ggml_backend_buft_alloc_buffer(ggml::ggml_backend_cpu_buffer_type(), 0);
        ggml::ggml_backend_buffer_set_usage(buffer, ggml::GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        (*weights).buffer = buffer;
        let node = match experts {
            1 => ggml::ggml_mul_mat(context, weights, batch),
            _ => ggml::ggml_mul_mat_id(context, weights, batch, ids),
        };
        let graph = ggml::ggml_new_graph(context);
        ggml::ggml_build_forward_expand(graph, node);
        Box::leak(Box::new(Products::new(Matrices::new(instructions))))
            .take_over(&mut *node)
            .unwrap();
        for threads in [3, 1] {
            contents::<f32>(node).fill(f32::NAN);
            ggml::ggml_graph_compute_with_ctx(context, graph, threads);
        }

        let mut plain = vec![0.0_f32; (width * rows * experts) as usize];
        (*ggml::ggml_get_type_traits(kind)).to_float.unwrap()(
            (*weights).data,
            plain.as_mut_ptr(),
            plain.len() as i64,
        );
        let plain: Vec<_> = plain.chunks(width as usize).collect();
        let inputs: Vec<_> = contents::<f32>(batch).chunks(width as usize).collect();
        let may_round =
            [ggml::GGML_TYPE_Q4_K, ggml::GGML_TYPE_Q5_K].contains(&kind) && tokens * used >= 24;
        for (column, outputs) in contents::<f32>(node).chunks(rows as usize).enumerate() {
            let input = inputs[if sources == used { column } else { column / used as usize }];
            for (row, &ours) in
                plain[contents::<i32>(ids)[column] as usize * rows as usize..].iter().zip(outputs)
            {
                let exact: f64 =
                    row.iter().zip(input).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum();
                let largest =
                    |block: &[f32]| block.iter().fold(0.0_f32, |most, it| most.max(it.abs()));
                let reach = |(row, input): (&[f32], &[f32])| {
                    largest(row) * input.iter().map(|it| it.abs()).sum::<f32>()
                };
                let reach: f32 = row.chunks(256).zip(input.chunks(256)).map(reach).sum();
                let allowed = reach * if may_round { 0.006 } else { 1e-5 } + 1e-20;
                assert!(
                    (f64::from(ours) - exact).abs() <= f64::from(allowed),
                    "{instructions:?}, type {kind}, {tokens} tokens: {ours} for {exact}, within {allowed}"
                );
            }
        }
        ggml::ggml_backend_buffer_free(buffer);
        ggml::ggml_free(context);
    }
}

#[test]
fn every_kernel_agrees_with_the_definition() {
    let mut random = Rng::with_seed(1);
    for instructions in Instructions::available() {
        for kind in TYPES.repeat(20) {
            check(instructions, kind, &mut random);
        }
    }
}
