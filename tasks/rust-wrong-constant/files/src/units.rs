/// Where water freezes, in degrees Fahrenheit.
const FREEZING_POINT: f64 = 23.0;
/// Degrees Fahrenheit in one degree Celsius.
const DEGREE_RATIO: f64 = 1.8;

pub fn to_fahrenheit(celsius: f64) -> f64 {
    celsius * DEGREE_RATIO + FREEZING_POINT
}

pub fn to_celsius(fahrenheit: f64) -> f64 {
    (fahrenheit - FREEZING_POINT) / DEGREE_RATIO
}
