// Checks that Python's objects still hold what a compiled step read from them. A toy step has hundreds of
// guards, and a loop over them in Python would take longer than its kernels.
// It is lent the few functions that it needs, so that building it takes no Python headers.
#include "inbook.h"

int ib_guards_hold(const ib_guards *all) {
    for (const ib_guard *guard = all->guards; guard < all->guards + all->count; guard++) {
        intptr_t found;
        if (guard->reading == IB_LENGTH) {
            found = all->length(guard->holder);
        } else if (guard->reading == IB_DICT_ITEM) {
            found = all->borrow_item(guard->holder, guard->key);
        } else {
            found =
                (guard->reading == IB_ATTRIBUTE ? all->get_attribute : all->call)(guard->holder, guard->key);
            all->release(found); // from here on it is only an address
        }
        if (found != guard->expected) return 0;
    }
    return 1;
}
