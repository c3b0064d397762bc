package cart

import "testing"

func TestFirst(t *testing.T) {
	First([]int{1})
}

func TestAdds(t *testing.T) {
	if got := Total([]int{1, 2}); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}

func TestEmpty(t *testing.T) {
	First(nil)
}
