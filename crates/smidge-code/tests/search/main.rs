//! Searching, listing, finding and mapping, on projects in scratch folders.

mod find;
mod grep;
mod map;
mod store;
mod vectors;

use std::fs;

use smidge_code::index::Index;
use smidge_workspace::Workspace;
use tempfile::TempDir;

const CART: &str = "\
from shop.money import Money

class Cart:
    currency = 'EUR'

    # Coupons never stack.
    def apply_discount(
        self,
        percent,
    ):
        self.percent = percent

    def total(self):
        return Money(sum(self.prices))
";

struct Project {
    workspace: Workspace,
    _folder: TempDir,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("project");
        fs::create_dir(&root).unwrap();
        let workspace = Workspace::open(&root, &folder.path().join("state")).unwrap();
        let project = Self { workspace, _folder: folder };
        for (path, text) in files {
            project.write(path, text);
        }
        project
    }

    /// A small shop, with tests and docs that say the same words as its code.
    fn shop() -> Self {
        Self::new(&[
            ("shop/cart.py", CART),
            ("shop/money.py", "class Money:\n    def add(self, other):\n        return other\n"),
            ("shop/web/session.py", "def expireSessions(store):\n    store.drop(Money())\n"),
            ("shop/web/mail.py", "def send_receipt(order):\n    return Money(order)\n"),
            ("tests/test_cart.py", "def test_apply_discount():\n    Cart().apply_discount(5)\n"),
            ("docs/cart.md", "# Discounts\n\nApply a discount to a cart.\n"),
            ("deploy.lua", "function rotate_logs()\n  print('rotating')\nend\n"),
        ])
    }

    fn index(&self) -> Index {
        Index::open(&self.workspace).unwrap()
    }

    /// The results as `path:line symbol`.
    fn find(&self, query: &str) -> Vec<String> {
        let found = self.index().find(query, 10);
        found.iter().map(|it| format!("{}:{} {}", it.path.display(), it.line, it.symbol)).collect()
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.workspace.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}
