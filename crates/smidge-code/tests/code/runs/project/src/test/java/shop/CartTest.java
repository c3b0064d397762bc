package shop;

import static org.junit.Assert.assertEquals;

import org.junit.*;

public class CartTest {
    @Test
    public void adds() {
        assertEquals(3, Cart.total(1, 2));
    }

    @Test
    public void nobody() {
        assertEquals(0, Cart.share(2, 0));
    }

    @Test
    public void shares() {
        assertEquals(1, Cart.share(2, 2));
    }

    @Ignore
    @Test
    public void tax() {}
}
