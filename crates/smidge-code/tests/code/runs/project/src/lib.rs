pub fn total(prices: &[u32]) -> u32 {
    prices.iter().sum::<u32>() + 1
}

pub fn mean(prices: &[u32]) -> u32 {
    let unused = 0;
    prices.iter().sum::<u32>() / prices.len() as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(super::total(&[1, 2]), 3);
    }

    #[test]
    fn empty() {
        assert_eq!(super::mean(&[]), 0);
    }

    #[test]
    fn mean() {
        assert_eq!(super::mean(&[2]), 2);
    }

    #[test]
    #[ignore]
    fn tax() {}
}
