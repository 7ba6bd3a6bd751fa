#pragma once

namespace covey {

// A hash table never shrinks by itself. Call now and then, with no iterator in use.
template <typename Table>
void ShrinkIfSparse(Table& table) {
  if (table.capacity() > 4096 && table.size() < table.capacity() / 8) table.rehash(0);
}

}  // namespace covey
