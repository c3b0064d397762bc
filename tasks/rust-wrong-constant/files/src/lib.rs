//! Summarises a weather station's readings.

pub mod units;

/// The mean of some readings in degrees Celsius, in degrees Fahrenheit.
pub fn mean_fahrenheit(celsius: &[f64]) -> Option<f64> {
    if celsius.is_empty() {
        return None;
    }
    Some(units::to_fahrenheit(celsius.iter().sum::<f64>() / celsius.len() as f64))
}

/// How many readings in degrees Fahrenheit are below freezing.
pub fn frosts(fahrenheit: &[f64]) -> usize {
    fahrenheit.iter().filter(|&&reading| units::to_celsius(reading) < 0.0).count()
}
