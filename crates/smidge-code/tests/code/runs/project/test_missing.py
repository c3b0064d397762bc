from cart import discount
