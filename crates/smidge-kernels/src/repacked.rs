//! Holds the weights in two layouts, and makes the second only once the model is at work.
//!
//! llama.cpp repacks them at loading for a routine that is fastest for a few tokens, which is nearly
//! all of its loading time. Its tiled routine, which takes only the file's own layout, is half again
//! as fast for many. So the model is loaded as it is in the file, and a thread repacks it later.

use std::collections::HashMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2::{self as ggml, ggml_backend_buffer_type_t, ggml_tensor};

/// The batch size from which the tiled routine wins.
const TILED_FROM: i64 = 24;

/// A tensor's repacked copy, which is null until that is whole.
type Twin = Arc<AtomicPtr<ggml_tensor>>;

pub(crate) struct Repacked {
    /// By the address of the file's tensor.
    twins: Mutex<HashMap<usize, Twin>>,
    orders: Sender<Order>,
}

struct Order {
    weights: ggml_tensor,
    layout: ggml_backend_buffer_type_t,
    twin: Twin,
}

// SAFETY: `Weights` and ggml's layouts live for ever, and never change.
unsafe impl Send for Order {}

/// Loads a model onto the CPU, and repacks nothing.
pub(crate) fn load_as_it_is(path: &Path) -> Option<LlamaModel> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: the binding's type, in the pinned version, is this pointer, which it frees. It offers
    // no other way to this parameter.
    unsafe {
        let parameters = ggml::llama_model_params {
            use_extra_bufts: false,
            ..ggml::llama_model_default_params()
        };
        let model = NonNull::new(ggml::llama_model_load_from_file(path.as_ptr(), parameters))?;
        Some(std::mem::transmute::<NonNull<ggml::llama_model>, LlamaModel>(model))
    }
}

impl Repacked {
    /// The thread lets the first batches have the cores for `head_start`.
    pub(crate) fn start(head_start: Duration) -> &'static Self {
        let (orders, inbox) = mpsc::channel::<Order>();
        std::thread::spawn(move || {
            while let Ok(first) = inbox.recv() {
                std::thread::sleep(head_start);
                let mut all: Vec<_> = [first].into_iter().chain(inbox.try_iter()).collect();
                all.sort_by_key(|order| order.layout);
                all.chunk_by(|a, b| a.layout == b.layout).for_each(repack);
            }
        });
        Box::leak(Box::new(Self { twins: Mutex::default(), orders }))
    }

    /// If `node` multiplies with the file's weights, gives it their twin where that is faster.
    pub(crate) fn take_over(&self, node: &mut ggml_tensor) -> Option<()> {
        if ![ggml::GGML_OP_MUL_MAT, ggml::GGML_OP_MUL_MAT_ID].contains(&node.op) {
            return None;
        }
        // SAFETY: a node's inputs are null, or live as long as it does.
        let (weights, batch) = unsafe { (node.src[0].as_ref()?, node.src[1].as_ref()?) };
        // SAFETY: so does their buffer. A twin's is not marked as holding weights.
        let usage = unsafe { ggml::ggml_backend_buffer_get_usage(weights.buffer.as_mut()?) };
        if usage != ggml::GGML_BACKEND_BUFFER_USAGE_WEIGHTS || !weights.view_src.is_null() {
            return None;
        }
        let mut twins = self.twins.lock().ok()?;
        let twin = twins.entry(node.src[0].addr()).or_insert_with(|| {
            let twin = Twin::default();
            if let Some(layout) = layout_for(node, weights) {
                drop(self.orders.send(Order { weights: *weights, layout, twin: twin.clone() }));
            }
            twin
        });
        let is_tiled = node.op == ggml::GGML_OP_MUL_MAT
            && weights.type_ == ggml::GGML_TYPE_Q4_K
            && batch.ne[1] >= TILED_FROM;
        node.src[0] = NonNull::new(twin.load(Ordering::Acquire)).filter(|_| !is_tiled)?.as_ptr();
        Some(())
    }
}

/// The first of the CPU's other layouts in which it can compute `node`. llama.cpp chooses so too.
fn layout_for(node: &ggml_tensor, weights: &ggml_tensor) -> Option<ggml_backend_buffer_type_t> {
    // SAFETY: the function of that name has that type, and gives a list that ends in null. The
    // copies and their empty buffer last while ggml looks at them.
    unsafe {
        let cpu = ggml::ggml_backend_dev_by_type(ggml::GGML_BACKEND_DEVICE_TYPE_CPU);
        let list: ggml::ggml_backend_dev_get_extra_bufts_t =
            std::mem::transmute(ggml::ggml_backend_reg_get_proc_address(
                ggml::ggml_backend_dev_backend_reg(cpu),
                c"ggml_backend_dev_get_extra_bufts".as_ptr(),
            ));
        let list = list?(cpu);
        let mut layouts = (0..).map(|at| *list.add(at)).take_while(|layout| !layout.is_null());
        layouts.find(|&layout| {
            let buffer = ggml::ggml_backend_buft_alloc_buffer(layout, 0);
            let (mut node, mut weights) = (*node, ggml_tensor { buffer, ..*weights });
            node.src[0] = &raw mut weights;
            let is_supported = ggml::ggml_backend_dev_supports_op(cpu, &node);
            ggml::ggml_backend_buffer_free(buffer);
            is_supported
        })
    }
}

/// All in one buffer, which gets huge pages. Without the memory for it, the file's weights serve on.
fn repack(orders: &[Order]) {
    let layout = orders[0].layout;
    // SAFETY: the buffer has room for every twin, and none is used before it is filled.
    unsafe {
        let bytes = |order: &Order| {
            ggml::ggml_backend_buft_get_alloc_size(layout, &order.weights)
                .next_multiple_of(ggml::ggml_backend_buft_get_alignment(layout))
        };
        let buffer = ggml::ggml_backend_buft_alloc_buffer(layout, orders.iter().map(bytes).sum());
        if buffer.is_null() {
            return;
        }
        let mut allocator = ggml::ggml_tallocr_new(buffer);
        for Order { weights, twin, .. } in orders {
            let copy = ggml_tensor { buffer: ptr::null_mut(), data: ptr::null_mut(), ..*weights };
            let copy = Box::into_raw(Box::new(copy));
            if ggml::ggml_tallocr_alloc(&mut allocator, copy) == ggml::GGML_STATUS_SUCCESS {
                ggml::ggml_backend_tensor_set(copy, weights.data, 0, ggml::ggml_nbytes(weights));
                twin.store(copy, Ordering::Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_batch_gets_the_twin_and_the_same_product() {
        const ROWS: usize = 32;
        const COLUMNS: usize = 256;
        let _backend = llama_cpp_2::llama_backend::LlamaBackend::init().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let numbers: Vec<_> = (0..ROWS * COLUMNS).map(|_| random.f32() - 0.5).collect();
        let repacked = Repacked::start(Duration::ZERO);
        // SAFETY: the context has room for all tensors and is never freed; each is used within its size.
        unsafe {
            let context = ggml::ggml_init(ggml::ggml_init_params {
                mem_size: 4 << 20,
                mem_buffer: ptr::null_mut(),
                no_alloc: false,
            });
            let (kind, rows, columns) = (ggml::GGML_TYPE_Q4_K, ROWS as i64, COLUMNS as i64);
            let weights = ggml::ggml_new_tensor_2d(context, kind, columns, rows);
            let data = (*weights).data;
            ggml::ggml_quantize_chunk(kind, numbers.as_ptr(), data, 0, rows, columns, ptr::null());
            let buffer =
                ggml::ggml_backend_buft_alloc_buffer(ggml::ggml_backend_cpu_buffer_type(), 0);
            ggml::ggml_backend_buffer_set_usage(buffer, ggml::GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
            (*weights).buffer = buffer;

            let [small, large] = [1, TILED_FROM].map(|tokens| {
                let batch = ggml::ggml_new_tensor_2d(context, ggml::GGML_TYPE_F32, columns, tokens);
                (*batch).data.cast::<f32>().copy_from(numbers.as_ptr(), COLUMNS * tokens as usize);
                ggml::ggml_mul_mat(context, weights, batch)
            });
            if layout_for(&*small, &*weights).is_none() {
                return eprintln!("skipped: llama.cpp has no other layout for this CPU");
            }
            let graph = ggml::ggml_new_graph(context);
            ggml::ggml_build_forward_expand(graph, small);
            let product = || {
                ggml::ggml_graph_compute_with_ctx(context, graph, 1);
                (*small).data.cast::<[f32; ROWS]>().replace([0.0; ROWS])
            };
            let expected = product();
            let mut waits = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
            assert!(waits.any(|_| repacked.take_over(&mut *small).is_some()));
            assert!((*small).src[0] != weights && expected[0] > 10.0);
            assert!(
                product().iter().zip(expected).all(|(ours, theirs)| (ours - theirs).abs() < 0.1)
            );
            assert_eq!(repacked.take_over(&mut *large), None);
        }
    }
}
