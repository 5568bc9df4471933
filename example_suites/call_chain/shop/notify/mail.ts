import { Order } from "../api/types";

export async function warnBuyers(db, sku: string, left: number) {
  return db.outbox.insert({ kind: "mail", template: "low-stock", sku, left });
}

export async function confirmOrder(db, order: Order) {
  return db.outbox.insert({ kind: "mail", template: "confirmation", to: order.email });
}
