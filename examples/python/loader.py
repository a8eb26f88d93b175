"""An ordinary training loop. Only the import of DataLoader is accel's."""

import torch
from torch.utils.data import TensorDataset

from accel.torch import DataLoader  # was: from torch.utils.data import DataLoader


def main() -> None:
    torch.manual_seed(0)
    images = torch.randn(2048, 1, 28, 28)
    labels = images[:, 0, 0, :10].argmax(dim=1)
    dataset = TensorDataset(images, labels)
    loader: DataLoader[torch.Tensor] = DataLoader(
        dataset, batch_size=64, shuffle=True, num_workers=2
    )

    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(28 * 28, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(3):
        total = 0.0
        for x, y in loader:  # each batch is where its worker stacked it
            loss = torch.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
