//! A tiny model's weights.
//!
//! No layer writes to the first few channels. Channel 0 is the same for every token, so the output
//! can use it as a bias against everything but printable characters. A mixture's router reads only
//! these channels, so rounding never sends a token to another expert.

use super::{CONVOLUTION, Gate, Mixer, STATE, STATE_HEADS, Tiny, VOCABULARY};
use crate::gguf::Tensor;

const ROUTED_CHANNELS: usize = 8;

struct Maker {
    random: fastrand::Rng,
    /// How many channels no layer writes to.
    spared: usize,
    prefix: String,
    tensors: Vec<Tensor<'static>>,
}

impl Maker {
    /// `fixed` overrides the weight at a row and column.
    fn with(&mut self, name: &str, shape: &[usize], fixed: impl Fn(usize, usize) -> Option<f32>) {
        let &[.., rows, columns] = shape else { panic!("{name} is no matrix") };
        let spread = (12.0 / columns as f32).sqrt();
        let weight = |at: usize| {
            fixed(at / columns % rows, at % columns).unwrap_or((self.random.f32() - 0.5) * spread)
        };
        let name = format!("{}{name}.weight", self.prefix);
        let weights = (0..shape.iter().product()).map(weight);
        self.tensors.push(Tensor::of_floats(&name, shape.into(), weights));
    }

    fn matrix(&mut self, name: &str, shape: &[usize]) {
        self.with(name, shape, |_, _| None);
    }

    /// A matrix whose product is added to the channels.
    fn residual(&mut self, name: &str, shape: &[usize]) {
        let spared = self.spared;
        self.with(name, shape, |row, _| (row < spared).then_some(0.0));
    }

    fn norm(&mut self, name: &str, length: usize) {
        self.constant(&format!("{name}.weight"), length, 1.0);
    }

    fn constant(&mut self, name: &str, length: usize, value: f32) {
        let name = format!("{}{name}", self.prefix);
        self.tensors.push(Tensor::of_floats(&name, vec![length], vec![value; length]));
    }
}

impl Tiny {
    pub(super) fn tensors(&self) -> Vec<Tensor<'static>> {
        let Self { width, norms: [feed_forward_norm, output_norm], .. } = *self;
        let mut maker = Maker {
            random: fastrand::Rng::with_seed(1),
            spared: if self.experts > 0 { ROUTED_CHANNELS } else { 1 },
            prefix: String::new(),
            tensors: Vec::new(),
        };
        maker.with("token_embd", &[VOCABULARY, width], |_, column| (column == 0).then_some(0.5));
        maker.with("output", &[VOCABULARY, width], |token, column| {
            (column == 0).then_some(if (33..127).contains(&token) { 0.0 } else { -200.0 })
        });
        maker.norm(output_norm, width);
        for (layer, mixer) in self.layers.iter().enumerate() {
            maker.prefix = format!("blk.{layer}.");
            maker.norm("attn_norm", width);
            maker.norm(feed_forward_norm, width);
            self.feed_forward(&mut maker);
            match mixer {
                Mixer::Attention | Mixer::Window => self.attention(&mut maker),
                Mixer::DeltaNet => self.delta_net(&mut maker),
                Mixer::Convolution => self.convolution(&mut maker),
            }
        }
        maker.tensors
    }

    fn feed_forward(&self, maker: &mut Maker) {
        let shape = [self.experts, self.width, self.width];
        let (suffix, shape) =
            if self.experts > 0 { ("_exps", &shape[..]) } else { ("", &shape[1..]) };
        maker.matrix(&format!("ffn_gate{suffix}"), shape);
        maker.matrix(&format!("ffn_up{suffix}"), shape);
        maker.residual(&format!("ffn_down{suffix}"), shape);
        if self.experts > 0 {
            maker.with("ffn_gate_inp", &shape[..2], |_, column| {
                (!(1..ROUTED_CHANNELS).contains(&column)).then_some(0.0)
            });
        }
    }

    fn attention(&self, maker: &mut Maker) {
        let Self { width, heads, cached_heads, head_size, gate, .. } = *self;
        let queries = if gate == Gate::WithinQueries { 2 * heads } else { heads };
        maker.matrix("attn_q", &[queries * head_size, width]);
        maker.matrix("attn_k", &[cached_heads * head_size, width]);
        maker.matrix("attn_v", &[cached_heads * head_size, width]);
        maker.residual("attn_output", &[width, heads * head_size]);
        if self.normalises_heads {
            maker.constant("attn_q_norm.weight", head_size, 2.0);
            maker.norm("attn_k_norm", head_size);
        }
        if gate == Gate::PerHead {
            maker.matrix("attn_gate", &[heads, width]);
        }
    }

    fn delta_net(&self, maker: &mut Maker) {
        let (values, mixed) = (STATE_HEADS * STATE, (2 + STATE_HEADS) * STATE);
        maker.matrix("attn_qkv", &[mixed, self.width]);
        maker.matrix("attn_gate", &[values, self.width]);
        maker.matrix("ssm_conv1d", &[mixed, CONVOLUTION]);
        maker.constant("ssm_a", STATE_HEADS, -0.005);
        maker.constant("ssm_dt.bias", STATE_HEADS, 0.0);
        maker.matrix("ssm_alpha", &[STATE_HEADS, self.width]);
        maker.matrix("ssm_beta", &[STATE_HEADS, self.width]);
        maker.norm("ssm_norm", STATE);
        maker.residual("ssm_out", &[self.width, values]);
    }

    fn convolution(&self, maker: &mut Maker) {
        maker.matrix("shortconv.in_proj", &[3 * self.width, self.width]);
        maker.matrix("shortconv.conv", &[self.width, CONVOLUTION]);
        maker.residual("shortconv.out_proj", &[self.width, self.width]);
    }
}
