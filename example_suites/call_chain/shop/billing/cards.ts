import { postEntry } from "./ledger";

export async function creditCardLegacy(db, orderId: string, cents: number) {
  await db.outbox.insert({ kind: "manual-refund", orderId, cents });
  return postEntry(db, "suspense", -cents, orderId);
}

export async function creditCard(db, orderId: string, cents: number) {
  const payment = await db.payments.findByOrder(orderId);
  await db.outbox.insert({ kind: "refund", charge: payment.charge, cents });
  return postEntry(db, "card-receipts", -cents, orderId);
}
