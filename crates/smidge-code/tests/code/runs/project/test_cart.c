#include <assert.h>
int total(int a, int b);

int main(void) {
    assert(total(1, 2) == 3);
}
