//! A guide to Oracle E-Business Suite R12, whose dictionary has no foreign keys to learn joins from.

use std::sync::LazyLock;

use regex::{Regex, regex};

const OPENING: &str = "If this is Oracle E-Business Suite R12:";
const OPERATING_UNITS: &str = "Tables that end in _all hold every operating unit: filter on org_id \
    (hr_operating_units.organization_id, name), or show it. Without _all they look empty. Inventory \
    has organization_id and GL has ledger_id instead. Oracle has FETCH FIRST n ROWS ONLY, not LIMIT.";

struct Module {
    /// What only a question about such a system would say.
    signs: &'static str,
    /// What points to this module once the system is known.
    hints: &'static str,
    /// Its tables are the words that have an underscore and stand before a `(`, the main ones first.
    guide: &'static str,
}

static MODULES: [Module; 7] = [
    Module {
        signs: r"(?-i:POs?) | purchase\s+orders?",
        hints: r"purchas\w+ | receiv(ed|ing)",
        guide: "PO: po_headers_all(segment1 is the number) -vendor_id- ap_suppliers(vendor_name); \
            -po_header_id- po_lines_all(quantity, unit_price), rcv_transactions(). \
            Open: NVL(closed_code,'OPEN')='OPEN' AND NVL(cancel_flag,'N')='N' AND authorization_status='APPROVED'.",
    },
    Module {
        signs: r"(?-i:AP) | payables? | (vendor|supplier)('?s)?\s+(invoices?|payments?) | invoices\s+(for|from|of)\s+(\S+\s+)?(vendor|supplier)",
        hints: r"invoices?",
        guide: "AP: ap_invoices_all(invoice_num, invoice_amount) -vendor_id- ap_suppliers(); -invoice_id- \
            ap_invoice_payments_all() -check_id- ap_checks_all(). \
            Unpaid: payment_status_flag<>'Y' AND cancelled_date IS NULL.",
    },
    Module {
        signs: r"(?-i:AR) | receivables?",
        hints: r"customers?",
        guide: "AR: ra_customer_trx_all(trx_number) -customer_trx_id- \
            ar_payment_schedules_all(amount_due_remaining, open: status='OP'); \
            bill_to_customer_id=cust_account_id hz_cust_accounts() -party_id- hz_parties(party_name).",
    },
    Module {
        signs: r"(?-i:GL) | general\s+ledger | trial\s+balance",
        hints: r"journals? | ledgers?",
        guide: "GL: gl_je_headers(period_name, posted: status='P') -je_header_id- \
            gl_je_lines(accounted_dr, accounted_cr) -code_combination_id- gl_code_combinations(), gl_balances().",
    },
    Module {
        signs: r"(?-i:OM) | order\s+management",
        hints: r"sales\s+orders?",
        guide: "OM: oe_order_headers_all(order_number, open_flag) -header_id- oe_order_lines_all(); \
            sold_to_org_id=cust_account_id.",
    },
    Module {
        signs: r"inventory\s+org\w*",
        hints: r"inventory | on.hand | stock",
        guide: "INV: mtl_system_items_b(segment1) -inventory_item_id and organization_id- \
            mtl_onhand_quantities_detail().",
    },
    Module {
        signs: r"(?-i:HRMS)",
        hints: r"employees?",
        guide: "HR: per_all_people_f() -person_id- per_all_assignments_f(); in both, \
            TRUNC(SYSDATE) BETWEEN effective_start_date AND effective_end_date.",
    },
];

static WORDINGS: LazyLock<[[Regex; 2]; 7]> = LazyLock::new(|| {
    let pattern =
        |words| Regex::new(&format!(r"(?xis)(?-u:\b)({words})(?-u:\b)")).expect("a valid pattern");
    MODULES.each_ref().map(|it| [it.signs, it.hints].map(pattern))
});

pub(super) fn is_asked_about(request: &str) -> bool {
    let suite = regex!(
        r"(?xis)\b((?-i:EBS) | e-business\s+suite | operating\s+units? | (po|ap|ar|ra|oe)_\w+_all)\b"
    );
    suite.is_match(request) || WORDINGS.iter().any(|[signs, _]| signs.is_match(request))
}

pub(super) fn whole_guide() -> String {
    guide(&MODULES.each_ref())
}

/// The part of the guide that `question` needs.
pub(super) fn guide_for(question: &str) -> String {
    guide(&modules_for(question))
}

/// The tables that would answer `question`, in a database that has them.
pub(super) fn tables_for(question: &str) -> Vec<&'static str> {
    let (table, mut tables) = (regex!(r"(\w+_\w+)\("), Vec::new());
    for found in modules_for(question).iter().flat_map(|it| table.captures_iter(it.guide)) {
        let (_, [table]) = found.extract();
        if !tables.contains(&table) {
            tables.push(table);
        }
    }
    tables
}

/// Hints do not count in a question that spells out a table, which says better what it needs.
fn modules_for(question: &str) -> Vec<&'static Module> {
    let matching = |wording: usize| {
        let modules = MODULES.iter().zip(&*WORDINGS);
        modules.filter(|(_, it)| it[wording].is_match(question)).map(|(module, _)| module).collect()
    };
    let by_signs: Vec<_> = matching(0);
    if by_signs.is_empty() && !question.contains('_') { matching(1) } else { by_signs }
}

fn guide(modules: &[&Module]) -> String {
    let lines: String = modules.iter().map(|it| it.guide.replace("()", "") + "\n").collect();
    format!("{OPENING} (a -key- b: join on key)\n{lines}{OPERATING_UNITS}\n")
}
