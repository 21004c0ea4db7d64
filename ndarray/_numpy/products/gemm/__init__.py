"""`gemm` and `MatmulPlan`: a product with any of cuBLASLt's epilogues."""
