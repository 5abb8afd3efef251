"""Hessian-vector products, and the uncertainties made from them."""
