use smidge_code::index::Vectors;

use crate::{CART, Project};

/// The first lines of the passages that `model` lacks, which it then embeds: one dimension is
/// about sessions, and the other about anything else.
fn embed(shop: &Project, model: &str, query: &str, limit: usize) -> Vec<String> {
    let index = shop.index();
    let mut vectors = Vectors::open(&shop.workspace, &index, model);
    let passages = index.unembedded(&shop.workspace, &vectors, query, limit);
    let titles = passages.iter().map(|it| it.text.lines().next().unwrap().to_owned()).collect();
    vectors.store(passages.into_iter().map(|passage| {
        let vector = if passage.text.contains("Session") { [0.9, 0.1] } else { [0.1, 0.9] };
        (passage, vector.to_vec())
    }));
    titles
}

#[test]
fn the_most_promising_chunks_come_first_and_only_once() {
    let shop = Project::shop();
    assert_eq!(embed(&shop, "small", "receipt", 1), ["shop/web/mail.py send_receipt"]);
    assert_eq!(embed(&shop, "small", "receipt", 100).len(), 10);
    assert_eq!(embed(&shop, "small", "receipt", 100), [""; 0]);
    assert_eq!(embed(&shop, "large", "receipt", 100).len(), 11);
}

#[test]
fn only_a_changed_chunk_needs_a_new_vector() {
    let shop = Project::shop();
    embed(&shop, "small", "", 100);
    shop.write("shop/cart.py", format!("\n\n{}", CART.replace("sum", "max")));
    assert_eq!(embed(&shop, "small", "", 100), ["shop/cart.py Cart.total"]);
}

#[test]
fn vectors_find_what_shares_no_word_with_the_query() {
    let shop = Project::shop();
    embed(&shop, "small", "", 100);
    let index = shop.index();
    let symbols = |model, query, vector: &[f32]| -> Vec<_> {
        let vectors = Vectors::open(&shop.workspace, &index, model);
        index.find_with(query, &vectors, vector, 5).into_iter().map(|it| it.symbol).collect()
    };
    assert_eq!(symbols("small", "stale logins", &[1.0, 0.0]), ["expireSessions"]);
    assert_eq!(symbols("small", "receipt", &[1.0, 0.0]), ["send_receipt", "expireSessions"]);
    assert_eq!(symbols("large", "receipt", &[1.0, 0.0]), ["send_receipt"]);
    for useless in [&[][..], &[0.0, 0.0], &[f32::NAN, f32::NAN], &[1.0, 0.0, 0.0]] {
        assert_eq!(symbols("small", "receipt", useless), ["send_receipt"]);
    }
}
