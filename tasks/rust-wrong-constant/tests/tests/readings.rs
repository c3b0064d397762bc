use weather::{frosts, mean_fahrenheit};

#[test]
fn no_readings_have_no_mean() {
    assert_eq!(mean_fahrenheit(&[]), None);
}

#[test]
fn the_mean_is_converted() {
    assert_eq!(mean_fahrenheit(&[5.0, 15.0]), Some(50.0));
}

#[test]
fn frosts_are_counted() {
    assert_eq!(frosts(&[20.0, 28.0, 31.0, 40.0]), 3);
}
