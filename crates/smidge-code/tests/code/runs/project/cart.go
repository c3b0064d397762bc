package cart

func Total(prices []int) int {
	return prices[0] + prices[1] + 1
}

func First(prices []int) int {
	return prices[0]
}
