import { refundOrder } from "../billing/refunds";
import { releaseStock } from "../stock/reservations";
import { Order, Request, Response } from "./types";

export async function getOrder(req: Request, res: Response) {
  const order: Order | undefined = await req.db.orders.find(req.params.id);
  return order ? res.json(order) : res.status(404).end();
}

export async function cancelOrder(req: Request, res: Response) {
  const order: Order = await req.db.orders.lock(req.params.id);
  if (order.state === "shipped") {
    return res.status(409).json({ error: "already shipped" });
  }
  await releaseStock(req.db, order);
  await refundOrder(req.db, order);
  return res.json({ ...order, state: "cancelled" });
}
