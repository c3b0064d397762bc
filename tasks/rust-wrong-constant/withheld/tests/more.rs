use weather::units::{to_celsius, to_fahrenheit};

#[test]
fn the_scales_meet_at_known_points() {
    for (celsius, fahrenheit) in [(-40.0, -40.0), (0.0, 32.0), (100.0, 212.0)] {
        assert!((to_fahrenheit(celsius) - fahrenheit).abs() < 1e-9);
        assert!((to_celsius(fahrenheit) - celsius).abs() < 1e-9);
    }
}
