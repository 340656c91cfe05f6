"""One small shop, with its state written in each of the ways that people write one."""

from dataclasses import dataclass, replace
from enum import Enum

import playout


class Order(Enum):
    NONE = "none"
    BATCH = "batch"


@dataclass(frozen=True)
class Frozen:
    stock: int = 0
    coming: int = 0
    price: float = 1.0


@dataclass
class Shop:
    stock: int = 0
    coming: int = 0
    price: float = 1.0


def first_dict(rng):
    return {"stock": 0, "coming": 0, "price": 1.0}


def day(stock, price, rng):
    """Give the units sold, the next price and the profit."""
    sold = min(stock, rng.integers(6))
    return sold, 0.9 * price + 0.2 * rng.random(), sold * price - 0.1 * stock


def as_tuple(shop, order, rng):
    stock, coming, price = shop
    sold, price, profit = day(stock, price, rng)
    return (stock - sold + coming, 8 * order, price), profit, False


def as_frozen(shop, order, rng):
    sold, price, profit = day(shop.stock, shop.price, rng)
    stock, coming = shop.stock - sold + shop.coming, 8 * (order is Order.BATCH)
    return replace(shop, stock=stock, coming=coming, price=price), profit, False


def as_edited(shop, order, rng):
    sold, shop.price, profit = day(shop.stock, shop.price, rng)
    shop.stock += shop.coming - sold
    shop.coming = 8 * order
    return shop, profit, False


def as_new_dict(shop, order, rng):
    sold, price, profit = day(shop["stock"], shop["price"], rng)
    stock = shop["stock"] - sold + shop["coming"]
    return {"stock": stock, "coming": 8 * order, "price": price}, profit, False


def as_edited_dict(shop, order, rng):
    sold, shop["price"], profit = day(shop["stock"], shop["price"], rng)
    shop["stock"] += shop["coming"] - sold
    shop["coming"] = 8 * order
    return shop, profit, False


def as_copied_dict(shop, order, rng):
    return as_edited_dict(dict(shop), order, rng)


def as_list(shop, order, rng):
    sold, shop[2], profit = day(shop[0], shop[2], rng)
    shop[0], shop[1] = shop[0] - sold + shop[1], 8 * order
    return shop, profit, False


def by_place(shop):
    return shop[0] + shop[1] < 6


def by_field(shop):
    return shop.stock + shop.coming < 6


def by_key(shop):
    return shop["stock"] + shop["coming"] < 6


FORMS = {
    name: (playout.Simulator(start, step, actions, horizon=100), policy)
    for name, start, step, actions, policy in (
        ("A tuple", lambda rng: (0, 0, 1.0), as_tuple, 2, by_place),
        ("A frozen dataclass, and an Enum", lambda rng: Frozen(), as_frozen, Order, by_field),
        ("A dataclass, edited in place", lambda rng: Shop(), as_edited, 2, by_field),
        ("A new dict at each step", first_dict, as_new_dict, 2, by_key),
        ("A dict, edited in place", first_dict, as_edited_dict, 2, by_key),
        ("A dict, copied and then edited", first_dict, as_copied_dict, 2, by_key),
        ("A list", lambda rng: [0, 0, 1.0], as_list, 2, by_place),
    )
}
