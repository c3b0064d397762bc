use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FILES: [&str; 5] =
    ["shot.png", "logo.png", "My shot (2) at 9.41.PNG", "art/fox.webp", "app.py"];

fn images(request: &str, attached: &[&str]) -> Images {
    let [root, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    std::fs::create_dir(root.path().join("art")).unwrap();
    FILES.iter().for_each(|name| std::fs::write(root.path().join(name), "").unwrap());
    let attached: Vec<_> = attached.iter().map(|name| name.to_string()).collect();
    Images::of(request, &attached, &Workspace::open(root.path(), state.path()).unwrap())
}

#[test]
fn a_question_about_a_picture_goes_to_the_vision_model_as_it_was_asked() {
    for (request, attached, path, question) in [
        ("what does shot.png show?", &[][..], "shot.png", "what does the image show?"),
        ("Is the picture `logo.png` blue?", &[], "logo.png", "Is the image blue?"),
        ("What is in größe.gif?", &[], "größe.gif", "What is in the image?"),
        ("Transcribe shot.png", &[], "shot.png", "Transcribe the image"),
        ("@shot.png", &["shot.png"], "shot.png", ""),
        ("@shot.png what is this", &[], "shot.png", "what is this"),
        ("Who is that? @art/fox.webp", &[], "art/fox.webp", "Who is that?"),
        ("Describe fox.webp.", &[], "art/fox.webp", "Describe the image."),
        ("What is in My shot (2) at 9.41.PNG?", &[], FILES[2], "What is in the image?"),
        ("Count the cats\n@shot.png", &["shot.png"], "shot.png", "Count the cats"),
        ("What is in a.gif?\n@new/a.gif", &["new/a.gif"], "new/a.gif", "What is in the image?"),
        ("", &["shot.png"], "shot.png", ""),
        ("What does gone.jpg show?", &[], "gone.jpg", "What does the image show?"),
    ] {
        let found = images(request, attached);
        assert_eq!((found.paths, found.question), (vec![path.into()], Some(question.into())));
    }
}

#[test]
fn other_work_is_told_what_its_images_show() {
    for (request, attached, paths, are_needed) in [
        ("Fix the error in shot.png", &[][..], &["shot.png"][..], false),
        ("Make the header match logo.png", &[], &["logo.png"], false),
        ("What is in shot.png? Fix it.", &[], &["shot.png"], true),
        ("The button is too low", &["shot.png", "app.py"], &["shot.png"], false),
        ("Which line of app.py causes this?", &["shot.png"], &["shot.png"], true),
        ("Why is the menu in shot.png cut off?", &[], &["shot.png"], true),
        ("How does shot.png differ from logo.png?", &[], &["shot.png", "logo.png"], true),
    ] {
        let found = images(request, attached);
        assert_eq!(found.paths, paths, "{request}");
        assert_eq!((found.question, found.are_needed), (None, are_needed), "{request}");
    }
}

#[test]
fn a_request_about_the_file_is_an_ordinary_one() {
    for request in [
        "Fix the code that loads logo.png",
        "Can you rename logo.png to icon.png?",
        "Where is logo.png?",
        "What is logo.png used for?",
        "Why doesn't logo.png show up on the page?",
        "How do I convert logo.png to JPEG?",
        "Show logo.png in the header",
        "Save the plot in shot.png",
        "Is out.png a good name?",
        "What is in https://example.com/shot.png?",
        "What is in shot.png.txt?",
        "What does *.png match?",
    ] {
        assert!(images(request, &[]).is_empty(), "{request}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_mention_counts_in_any_text(before in "\\PC{0,300}", after in "\\PC{0,20}") {
        let found = images(&format!("{before} @shot.png {after}"), &[]);
        prop_assert!(found.paths.contains(&"shot.png".to_owned()));
    }
}
