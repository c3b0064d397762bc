package shop;

class Cart {
    static int total(int a, int b) {
        return a + b + 1;
    }

    static int share(int sum, int people) {
        return sum / people;
    }
}
