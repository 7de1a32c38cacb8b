"""An index is out of bounds, and a later kernel gets the error. It needs PyTorch and a GPU."""

import torch

cells, index = torch.ones(3).cuda(), torch.tensor([5]).cuda()
print(cells[index].sum().item())
